// The input's text, with marks on it. It is held in blocks of lines, so that a change lays out only its own.

import { el } from "./dom.js";
import { t } from "./words.js";

const ROLES = { system: t("System"), user: t("User"), assistant: t("Assistant"), tool: t("Tool") };
const BLOCK = /(?:[^\n]*\n){1,40}|[^\n]+$/g;

export class Transcript {
  #blocks = [];
  #onPick;

  /** `onPick` gets the path of a mark that is clicked. */
  constructor(turns, onPick) {
    this.#onPick = onPick;
    this.elements = turns.map(({ role, text }, turn) => {
      let start = 0;
      const blocks = (text.match(BLOCK) ?? []).map((lines) => {
        const characters = [...lines]; // offsets count an emoji as one
        const block = { turn, start, end: (start += characters.length), characters, element: el("div", { dir: "auto" }) };
        this.#blocks.push(block);
        return block.element;
      });
      return el("div", { className: "turn" }, role && el("small", {}, ROLES[role]), ...blocks);
    });
  }

  mark(marks, current) {
    const all = current ? [...marks, { ...current, isCurrent: true }] : marks;
    for (const block of this.#blocks) {
      const own = all.filter(({ turn, start, end }) => turn === block.turn && start < block.end && end > block.start);
      const drawn = JSON.stringify(own);
      if (drawn !== block.drawn) block.element.replaceChildren(...this.#pieces(block, own));
      block.drawn = drawn;
    }
  }

  #pieces({ start, end, characters }, marks) {
    const inside = marks.flatMap((mark) => [mark.start, mark.end]).filter((cut) => start < cut && cut < end);
    const cuts = [...new Set([start, ...inside, end])].sort((one, other) => one - other);
    return cuts.slice(1).map((to, index) => {
      const text = characters.slice(cuts[index] - start, to - start).join("");
      const over = marks.filter((mark) => mark.start < to && to <= mark.end);
      if (!over.length) return text;
      const [{ path }, { isCurrent, isNear }] = [over[0], over.at(-1)];
      const className = isNear ? "current near" : isCurrent ? "current" : "";
      return el("mark", { className, onclick: () => path === undefined || this.#onPick(path) }, text);
    });
  }
}
