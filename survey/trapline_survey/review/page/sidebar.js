// What surrounds the photos: the progress, the species list, and the filters.

import { byId, make } from "./dom.js";
import { get } from "./server.js";

export const form = byId("filters");
let species = [];

export const filters = () => Object.fromEntries(new FormData(form));
export const speciesNames = () => species.map(([name]) => name);
export const speciesWithGuesses = () => species.filter((each) => each[2]).map(([name]) => name);
export const speciesInUse = () => species.filter((each) => each[1] + each[2]).map(([name]) => name);

function offer(name, values) {
  const select = form.elements[name];
  const chosen = select.value;
  const wanted = [...new Set([...values, chosen])].filter(Boolean).sort();
  if (String(wanted) === String([...select.options].slice(1).map((each) => each.value))) return;
  select.replaceChildren(select.options[0], ...wanted.map((value) => new Option(value, value)));
  select.value = chosen;
}

function draw(progress) {
  const { checked, waiting } = progress;
  species = progress.species.sort((a, b) => b[1] - a[1] || b[2] - a[2]);
  document.title = `${progress.title} · trapline review`;
  byId("title").textContent = progress.title;
  Object.assign(byId("bar"), { max: checked + waiting, value: checked });
  const counts = `${checked.toLocaleString()} of ${(checked + waiting).toLocaleString()} bursts checked`;
  byId("counts").textContent = counts + (progress.learning ? " · learning" : "");
  byId("estimate").textContent = waiting ? progress.estimate : "Everything is checked.";
  byId("estimate").classList.toggle("can-stop", progress.can_stop || !waiting);
  const row = (cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell.toLocaleString())));
  byId("species").replaceChildren(...species.filter((each) => each[1] + each[2]).map(row));
  offer("species", speciesInUse());
  offer("camera", progress.cameras);
  offer("reason", progress.reasons);
}

export async function refresh() {
  const progress = await get("progress").catch((error) => ({ trouble: error.message }));
  if (progress.species) draw(progress);
  byId("trouble").textContent = progress.trouble;
  byId("trouble").hidden = !progress.trouble;
}
