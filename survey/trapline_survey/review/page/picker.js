// Choosing a species by typing the start of any of its words.

import { byId, make } from "./dom.js";

const MOST_CHOICES = 8;
const NEW_RANK = 3;
const [dialog, typed, list] = ["picker", "typed", "choices"].map(byId);
const fold = (text) => text.normalize("NFD").toLowerCase().replace(/[\p{M}\s_-]/gu, "");

/** Those that start with the text, or have a word that does; then it as a new name; then the rest. */
function choicesFor(text, names, allowsNew) {
  const [name, wanted] = [text.trim(), fold(text)];
  const startsAWord = (each) => each.split(/[\s_-]/).some((word) => fold(word).startsWith(wanted));
  const rank = (each) =>
    fold(each) === wanted ? 0 : fold(each).startsWith(wanted) ? 1 : startsAWord(each) ? 2 : NEW_RANK + 1;
  const found = names.filter((each) => fold(each).includes(wanted));
  const choices = found.map((each) => ({ name: each, shown: each, rank: rank(each) }));
  if (allowsNew && wanted && !names.includes(name)) choices.push({ name, shown: `New: ${name}`, rank: NEW_RANK });
  const kept = choices.sort((a, b) => a.rank - b.rank);
  return kept.filter((each, at) => at < MOST_CHOICES || each.rank === NEW_RANK);
}

/** Resolves to the chosen name, or to null if the person leaves. */
export function pick(question, names, allowsNew = true) {
  return new Promise((resolve) => {
    let choices = [];
    let at = 0;
    const finish = (name) => {
      dialog.close();
      typed.blur();
      resolve(name);
    };
    const draw = () => {
      const item = ({ name, shown }, index) =>
        make("li", { role: "option", ariaSelected: index === at, onclick: () => finish(name) }, shown);
      list.replaceChildren(...choices.map(item));
    };
    typed.oninput = () => {
      [choices, at] = [choicesFor(typed.value, names, allowsNew), 0];
      draw();
    };
    typed.onkeydown = (event) => {
      event.stopPropagation();
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || !choices.length || !(step || event.key === "Enter")) return;
      event.preventDefault();
      if (!step) return finish(choices[at].name);
      at = (at + step + choices.length) % choices.length;
      draw();
    };
    dialog.oncancel = () => finish(null);
    byId("question").textContent = question;
    typed.value = "";
    typed.oninput();
    dialog.showModal();
  });
}
