// Confirming a screenful of one species at once.

import { byId, make, say } from "./dom.js";
import { post } from "./server.js";
import { filters, form, speciesInUse, speciesWithGuesses } from "./sidebar.js";

const [COLUMNS, ROWS] = [6, 4];
const crops = byId("crops");
let bursts = [];
let passed = [];
let cursor = 0;
let decideSingly = null;

const isOdd = (at) => crops.children[at].ariaPressed === "true";

function draw() {
  [...crops.children].forEach((crop, at) => crop.classList.toggle("cursor", at === cursor));
  const kept = bursts.filter((_, at) => !isOdd(at)).length;
  byId("confirm").textContent = `Confirm ${kept} as ${filters().species}`;
}

function setOdd(at, odd) {
  crops.children[at].ariaPressed = odd;
  draw();
}

function makeCrop(burst, at) {
  const image = make("img", { src: `crop/${burst.burst}`, alt: `Missing: ${burst.photos[0].name}` });
  const onclick = () => setOdd((cursor = at), !isOdd(at));
  return make("button", { ariaPressed: false, title: burst.photos[0].name, onclick, tabIndex: -1 }, image);
}

export async function next() {
  form.elements.species.value ||= speciesWithGuesses()[0] ?? speciesInUse()[0] ?? "";
  const asked = { filters: { ...filters(), surest_first: true }, passed, most: COLUMNS * ROWS };
  ({ bursts } = await post("next", asked));
  cursor = 0;
  crops.replaceChildren(...bursts.map(makeCrop));
  [byId("grid").hidden, byId("finished").hidden] = [!bursts.length, Boolean(bursts.length)];
  byId("finished").textContent = `No more of ${filters().species} fit these filters. ] shows the next species.`;
  draw();
  // What nobody has seen must not be confirmed.
  await Promise.all([...crops.children].map((crop, at) => crop.firstChild.decode().catch(() => setOdd(at, true))));
}

/** `onOdd` is given the bursts that were pulled out, to decide one at a time. */
export function start(onOdd) {
  [passed, decideSingly] = [[], onOdd];
  return next();
}

async function confirm() {
  const { species } = filters();
  const odd = bursts.filter((_, at) => isOdd(at));
  // One that is checked keeps its count and its other species.
  const kept = bursts.filter((each, at) => !isOdd(at) && !each.checked);
  if (kept.length) {
    const shown = kept.map(({ burst, revision }) => ({ burst, revision }));
    await post("decide", { bursts: shown, labels: [{ name: species }] }).catch(async (error) => {
      if (error.bursts) await next();
      throw error;
    });
    say(`Saved: ${kept.length} as ${species}`);
  }
  const staying = filters().checked === "no" ? odd : bursts;
  passed.push(...staying.map((each) => each.burst));
  return odd.length ? decideSingly(odd) : next();
}

function skip() {
  passed.push(...bursts.map((each) => each.burst));
  return next();
}

function stepSpecies(step) {
  const names = speciesInUse().sort();
  const at = names.indexOf(filters().species) + step;
  form.elements.species.value = names.at(at % names.length);
  return start(decideSingly);
}

function moveCursor(step) {
  cursor = Math.min(Math.max(cursor + step, 0), bursts.length - 1);
  draw();
}

const actions = {
  Enter: confirm,
  " ": () => bursts.length && setOdd(cursor, !isOdd(cursor)),
  s: skip,
  "[": () => stepSpecies(-1),
  "]": () => stepSpecies(1),
  ArrowLeft: () => moveCursor(-1),
  ArrowRight: () => moveCursor(1),
  ArrowUp: () => moveCursor(-COLUMNS),
  ArrowDown: () => moveCursor(COLUMNS),
};

export const act = (key) => actions[key]?.();
