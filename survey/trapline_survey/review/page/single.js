// Deciding one burst at a time.

import * as clip from "./clip.js";
import { byId, inWords, make, say } from "./dom.js";
import { pick } from "./picker.js";
import { post } from "./server.js";
import { filters, speciesNames } from "./sidebar.js";
import * as viewer from "./viewer.js";

const AHEAD = 3;
const PAN_PIXELS = 120;
const [count, note, onePhoto, several] = ["count", "note", "one-photo", "several"].map(byId);
let burst = null;
let frame = 0;
let isVisible = false;
// The species that were named so far, while several are being given.
let named = [];
let upcoming = [];
let pulledOut = [];
let passed = new Set();
let afterPulledOut = null;

const photo = () => burst.photos[frame];
const labelsOf = (each) => each.labels.map(([name, count]) => ({ name, count }));
const noteOf = (each) => each.photos.find((one) => one.note)?.note ?? "";
const likeliestFrame = (each) => {
  const score = (one) => !one.damage + 2 * Boolean(!one.damage && one.boxes.length);
  return each.photos.reduce((best, one, at) => (score(one) > score(each.photos[best]) ? at : best), 0);
};

function showPersonStatus() {
  const { is_flagged: isFlagged = false, text = "" } = photo().person ?? {};
  byId("person-status").textContent = byId("person-status").title = text;
  byId("person").classList.toggle("flagged", isFlagged);
}

async function showFrame(at, isNewBurst = false) {
  frame = (at + burst.photos.length) % burst.photos.length;
  const button = (_, index) =>
    make("button", { ariaCurrent: index === frame, onclick: () => showFrame(index) }, index + 1);
  byId("frames").replaceChildren(...burst.photos.map(button));
  byId("frames").children[frame].scrollIntoView({ block: "nearest" });
  const state = photo().labels.length ? `Checked: ${inWords(labelsOf(photo()))}` : burst.doubts;
  const facts = [burst.camera, photo().time, state, photo().name].filter(Boolean).join(" · ");
  byId("facts").textContent = byId("facts").title = facts;
  showPersonStatus();
  clip.show(photo());
  const isShown = await viewer.show(photo(), isNewBurst);
  isVisible = isShown || (isVisible && !isNewBurst);
}

export async function show(next) {
  [burst, named] = [next, []];
  byId("single").hidden = !burst;
  byId("finished").hidden = Boolean(burst);
  byId("finished").textContent = "No more bursts fit these filters. Enter shows any that you skipped.";
  byId("single").dataset.burst = "";
  if (!burst) return clip.show(null);
  [count.value, note.value, onePhoto.checked, several.checked] = ["", noteOf(burst), false, false];
  const button = ([name, chance], at) => {
    const parts = [make("kbd", {}, at + 1), make("span", {}, name), make("small", {}, `${Math.round(100 * chance)}%`)];
    const made = make("button", { className: at ? "" : "first", title: name }, ...parts);
    made.dataset.key = at + 1;
    return made;
  };
  byId("guesses").replaceChildren(...burst.guesses.map(button));
  await showFrame(likeliestFrame(burst), true);
  byId("single").dataset.burst = burst.burst;
  burst.photos.slice(frame + 1, frame + 3).forEach(viewer.preload);
}

async function lookAhead() {
  const seen = burst ? [...passed, burst.burst] : [...passed];
  const { bursts } = await post("next", { filters: filters(), passed: seen, most: AHEAD });
  for (const each of bursts) viewer.preload(each.photos[likeliestFrame(each)]);
  return bursts;
}

async function advance() {
  if (afterPulledOut && !pulledOut.length) return afterPulledOut();
  const next = pulledOut.shift() ?? (await upcoming)[0] ?? (await lookAhead())[0];
  const showing = show(next);
  upcoming = afterPulledOut ? [] : lookAhead().catch(() => []);
  await showing;
}

/** Start afresh, or with some bursts from the grid, to which `then` returns. */
export function start(bursts = [], then = null) {
  [burst, upcoming, pulledOut, passed, afterPulledOut] = [null, [], bursts, new Set(), then];
  return advance();
}

/** Put a burst back on the screen, after an undo. */
export async function revisit(earlier) {
  if (afterPulledOut && burst && burst.burst !== earlier.burst) pulledOut.unshift(burst);
  passed.delete(earlier.burst);
  upcoming = [];
  await show(earlier);
}

async function save(labels) {
  const message = { bursts: [{ burst: burst.burst, revision: burst.revision }], labels };
  if (note.value !== noteOf(burst)) message.note = note.value;
  if (onePhoto.checked) message.row = photo().row;
  try {
    [burst] = (await post("decide", message)).bursts;
  } catch (error) {
    if (error.bursts) await show(error.bursts[0]);
    throw error;
  }
}

async function decide(labels) {
  if (!isVisible) throw new Error("No photo of this burst can be shown, so it cannot be decided. S skips it.");
  await save(labels);
  say(`Saved: ${inWords(labels)}${onePhoto.checked ? ", for one photo" : ""}`);
  if (!onePhoto.checked || burst.checked) return moveOn();
  [named, count.value, several.checked] = [[], "", false];
  await showFrame(burst.photos.findIndex((each) => !each.damage && !each.labels.length));
}

async function saveShowsPerson(showsPerson) {
  if (!showsPerson && !isVisible) throw new Error("No photo of this burst can be shown, so it cannot be cleared.");
  const message = { burst: burst.burst, shows_person: showsPerson };
  if (onePhoto.checked) message.row = photo().row;
  // The burst keeps the revision that was shown, so that a decision made elsewhere still conflicts.
  const [saved] = (await post("shows-person", message)).bursts;
  burst.photos.forEach((each, index) => (each.person = saved.photos[index].person));
  showPersonStatus();
  say(`Saved: ${showsPerson ? "a person" : "no one"} in this ${onePhoto.checked ? "photo" : "burst"}`);
}

function moveOn() {
  if (!burst.checked || filters().checked !== "no") passed.add(burst.burst);
  return advance();
}

function choose(name) {
  if (!name) return;
  const label = { name, count: count.value ? Number(count.value) : null };
  if (!several.checked) return decide([label]);
  [named, count.value] = [[...named.filter((each) => each.name !== name), label], ""];
  say(`Not saved yet: ${inWords(named)}. Name the next, or press Enter.`);
}

function accept() {
  if (named.length) return decide(named);
  if (!photo().labels.length) return choose(burst.guesses[0][0]);
  const [first, ...others] = labelsOf(photo());
  return count.value ? decide([{ ...first, count: Number(count.value) }, ...others]) : moveOn();
}

const step = (by) => (photo().is_clip && burst.photos.length === 1 ? clip.seek(by) : showFrame(frame + by));
const type = async () => choose(await pick("Which species?", speciesNames()));

const actions = {
  ...Object.fromEntries([1, 2, 3, 4, 5].map((key) => [key, () => choose(burst.guesses[key - 1]?.[0])])),
  Enter: accept,
  0: () => decide([{ name: "empty" }]),
  u: () => decide([{ name: "unknown" }]),
  s: moveOn,
  t: type,
  "/": type,
  a: () => several.click(),
  p: () => onePhoto.click(),
  h: () => saveShowsPerson(true),
  k: () => saveShowsPerson(false),
  c: () => count.focus(),
  n: () => note.focus(),
  "+": () => (count.value = Number(count.value || 1) + 1),
  "-": () => (count.value = Math.max(count.value - 1, 1)),
  z: () => viewer.cycleZoom(burst),
  x: viewer.toggleBoxes,
  v: clip.toggleStill,
  " ": clip.togglePause,
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  ShiftArrowLeft: () => viewer.move(-PAN_PIXELS, 0),
  ShiftArrowRight: () => viewer.move(PAN_PIXELS, 0),
  ShiftArrowUp: () => viewer.move(0, -PAN_PIXELS),
  ShiftArrowDown: () => viewer.move(0, PAN_PIXELS),
};

export const act = (key) => (burst ? actions[key]?.() : key === "Enter" && start());

/** A note is saved as soon as it is written, so that skipping its burst does not lose it. */
export async function saveNote() {
  if (!burst || note.value === noteOf(burst)) return;
  await save([]);
  say("Saved the note.");
}
