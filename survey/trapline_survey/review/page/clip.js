// Playing a video clip over its still frame.

import { byId, say } from "./dom.js";
import { explainPicture } from "./server.js";

const video = byId("clip");
let row = null;

function play(form) {
  video.dataset.form = form;
  video.src = `clip/${row}/${form}`;
  video.play().catch(() => {}); // A failure also arrives as an error event.
}

// The file itself starts at once, if the browser knows its codec. Otherwise it is converted.
async function fallBack() {
  if (row === null) return;
  if (video.dataset.form === "original") return play("converted");
  say(await explainPicture(video.src), true);
}

video.onerror = fallBack;
// A browser may play the sound of a clip whose picture it cannot decode.
video.onloadeddata = () => (video.videoWidth ? (video.hidden = false) : fallBack());

export function show(photo) {
  row = photo?.is_clip && !photo.damage ? photo.row : null;
  video.hidden = true;
  if (row !== null) return play("original");
  video.removeAttribute("src");
  video.load();
}

export const seek = (seconds) => void (video.currentTime = Math.max(video.currentTime + seconds, 0));
export const togglePause = () => row !== null && (video.paused ? video.play() : video.pause());
export const toggleStill = () => void (video.hidden = row === null || !video.hidden);
