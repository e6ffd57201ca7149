// Small helpers for the page. Users' text is only ever set as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function say(text, failed = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("failed", failed);
}

export const inWords = (labels) =>
  labels.map(({ name, count }) => (count ? `${name} (${count})` : name)).join(" + ");
