// Showing one photo: its boxes, the zoom and the brightness.

import { byId, make } from "./dom.js";
import { explainPicture } from "./server.js";

const ZOOMS = [1, 2.5, 5];
const FILTERS = ["none", "brightness(1.8)", "brightness(3.2) contrast(1.1)"];
const [stage, picture, image, boxes, message] = ["stage", "picture", "photo", "boxes", "no-picture"].map(byId);
let zoom = 1;
let centre = [0.5, 0.5];
let brightness = 0;
let shown = null;

const addressOf = (photo) => `photo/${photo.row}`;

// Photos that are about to be wanted are kept decoded, so that they appear at once.
const MOST_KEPT = 12;
const kept = new Map();

export function preload(photo) {
  const early = kept.get(photo.row) ?? Object.assign(new Image(), { src: addressOf(photo) });
  early.decode().catch(() => {}); // It is explained when its turn comes.
  kept.delete(photo.row);
  kept.set(photo.row, early);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
}

function layOut() {
  if (!image.naturalWidth) return;
  const room = [stage.clientWidth, stage.clientHeight];
  const natural = [image.naturalWidth, image.naturalHeight];
  const scale = zoom * Math.min(room[0] / natural[0], room[1] / natural[1]);
  const size = natural.map((side) => side * scale);
  const reach = size.map((side, at) => Math.min(room[at] / side / 2, 0.5));
  centre = centre.map((value, at) => Math.min(Math.max(value, reach[at]), 1 - reach[at]));
  const [left, top] = size.map((side, at) => `${room[at] / 2 - centre[at] * side}px`);
  Object.assign(picture.style, { left, top, width: `${size[0]}px`, height: `${size[1]}px` });
}

function drawBox(edges) {
  const [left, top, width, height] = edges.map((share) => `${100 * share}%`);
  const box = make("div");
  Object.assign(box.style, { left, top, width, height });
  return box;
}

/** Resolves once the photo is on the screen, to whether it could be shown. */
export async function show(photo, isNewBurst) {
  shown = photo;
  if (isNewBurst) zoom = 1;
  image.src = addressOf(photo);
  const fault = await image.decode().then(() => "", () => explainPicture(addressOf(photo)));
  if (shown !== photo) return true;
  [picture.hidden, message.hidden, message.textContent] = [Boolean(fault), !fault, fault];
  boxes.replaceChildren(...photo.boxes.map(drawBox));
  layOut();
  return !fault;
}

export function cycleZoom(burst) {
  const [box] = shown.boxes.length ? shown.boxes : burst.photos.flatMap((photo) => photo.boxes);
  if (zoom === 1 && box) centre = [box[0] + box[2] / 2, box[1] + box[3] / 2];
  zoom = ZOOMS.find((each) => each > zoom) ?? 1;
  layOut();
}

export function move(right, down) {
  centre = [centre[0] + right / picture.clientWidth, centre[1] + down / picture.clientHeight];
  layOut();
}

export function cycleBrightness() {
  brightness = (brightness + 1) % FILTERS.length;
  image.style.filter = byId("clip").style.filter = byId("crops").style.filter = FILTERS[brightness];
}

export const toggleBoxes = () => void (boxes.hidden = !boxes.hidden);

stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const before = zoom;
  zoom = Math.min(Math.max(zoom * Math.exp(-event.deltaY / 400), 1), 12);
  // The point under the pointer stays there.
  const { x, y, width, height } = stage.getBoundingClientRect();
  const share = 1 - before / zoom;
  move((event.x - x - width / 2) * share, (event.y - y - height / 2) * share);
});
stage.onpointermove = (event) => event.buttons && move(-event.movementX, -event.movementY);
new ResizeObserver(layOut).observe(stage);
