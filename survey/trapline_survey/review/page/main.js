// The review page: it sends each key to the view that is open, one action at a time.

import { byId, say } from "./dom.js";
import * as grid from "./grid.js";
import { pick } from "./picker.js";
import { post } from "./server.js";
import * as sidebar from "./sidebar.js";
import * as single from "./single.js";
import { cycleBrightness } from "./viewer.js";

const REFRESH_MILLISECONDS = 1500;
let view = single;
let lastAction = Promise.resolve();

/** Do it after those before it, so that a quick second key is for the next burst. */
function queue(action) {
  lastAction = lastAction.then(action).catch((error) => say(error.message, true));
}

function open(next) {
  view = next;
  byId(view === grid ? "single" : "grid").hidden = true;
  byId("other-view").textContent = view === grid ? "One at a time" : "Grid";
}

function decideOddOnes(bursts) {
  open(single);
  return single.start(bursts, () => {
    open(grid);
    return grid.next();
  });
}

const restart = () => (view === grid ? grid.start(decideOddOnes) : single.start());

async function undo() {
  const { bursts, count } = await post("undo");
  say(count > 1 ? `Undone for ${count} bursts.` : "Undone.");
  await sidebar.refresh();
  return view === single && bursts.length ? single.revisit(bursts[0]) : restart();
}

async function rename() {
  const old = await pick("Rename or merge which species?", sidebar.speciesNames(), false);
  const name = old && (await pick(`The new name of ${old}, or the species that it joins`, sidebar.speciesNames()));
  if (!name) return;
  say("Renaming…");
  await post("rename", { old, new: name });
  say(`Saved: ${old} is now ${name}`);
  await sidebar.refresh();
  if (sidebar.filters().species === old) sidebar.form.elements.species.value = name;
  await restart();
}

// It may take a while, and deciding goes on meanwhile.
function write() {
  say("Writing the tables…");
  post("write").then(
    ({ folder }) => say(`The tables and the report are in ${folder}`),
    (error) => say(`Not written: ${error.message}`, true),
  );
}

function switchView() {
  if (view === grid) sidebar.form.elements.species.value = "";
  open(view === grid ? single : grid);
  return restart();
}

const actions = {
  Backspace: undo,
  g: switchView,
  b: cycleBrightness,
  r: rename,
  w: write,
  f: () => sidebar.form.elements.checked.focus(),
  "?": () => byId("help").showModal(),
};

// Letters that are typed before their field has opened must not be taken for commands.
const OPENING_A_FIELD = ["t", "/", "r", "n", "c"];
let isFieldOpening = false;

function act(key) {
  if (isFieldOpening) return;
  isFieldOpening = OPENING_A_FIELD.includes(key);
  queue(() => {
    if (OPENING_A_FIELD.includes(key)) isFieldOpening = false;
    return actions[key] ? actions[key]() : view.act(key);
  });
}

function keyOf(event) {
  if (event.ctrlKey || event.metaKey) return event.key === "z" ? "Backspace" : null;
  if (event.shiftKey && event.key.startsWith("Arrow")) return `Shift${event.key}`;
  // On a French keyboard the row of digits types other signs.
  if (/^Digit[0-5]$/.test(event.code) && !event.shiftKey) return event.code.at(-1);
  return event.key.length === 1 ? event.key.toLowerCase() : event.key;
}

addEventListener("keydown", (event) => {
  const { target } = event;
  if (target.closest("dialog") || event.altKey) return;
  if (target.matches("input:not([type=checkbox]), select")) {
    if (event.key === "Escape" || event.key === "Enter") {
      event.preventDefault();
      target.blur();
    }
    return;
  }
  const key = keyOf(event);
  if (target.matches("button, input") && (key === "Enter" || key === " ")) return;
  // A key that is held down must not decide bursts that nobody has seen.
  if (!key || (event.repeat && !key.includes("Arrow"))) return;
  if (key.length === 1 || key.includes("Arrow") || key === "Backspace") event.preventDefault();
  act(key);
});

addEventListener("click", (event) => {
  const control = event.target.closest("button, input[type=checkbox]");
  if (event.detail) control?.blur(); // After a click, Enter still means the first guess.
  if (control?.dataset.key) act(control.dataset.key);
});

sidebar.form.onsubmit = (event) => event.preventDefault();
sidebar.form.onchange = () => queue(restart);
byId("note").onchange = () => queue(single.saveNote);
queue(() => Promise.all([sidebar.refresh(), restart()]));
setInterval(sidebar.refresh, REFRESH_MILLISECONDS);
