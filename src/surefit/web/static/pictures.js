// A document's pages, or a chat's images, one at a time.

import { served } from "./address.js";
import { get } from "./api.js";
import { $, el } from "./dom.js";
import { t } from "./words.js";

const FAILURES = {
  encrypted: t("This file is encrypted, so its pages cannot be shown here."),
  other: t("This page cannot be shown. Its file may have been moved or changed."),
};
let row;
let number;
/** The place last asked for, its boxes, and what to do once with the first that is drawn. */
let framed = {};

function turnTo(wanted) {
  if (wanted !== number) {
    const path = `rows/${row.key}/pictures/${wanted}`;
    const image = el("img", { src: served(`api/${path}`), alt: t("Page {}", wanted) });
    image.onload = showBoxes;
    image.onerror = async () => {
      const { isEncrypted } = await get(path).catch((error) => error);
      image.replaceWith(el("p", {}, isEncrypted ? FAILURES.encrypted : FAILURES.other));
    };
    $("#sheet").replaceChildren(image);
    $("#picture").scrollTop = 0;
  }
  number = wanted;
  $("#pager span").textContent = t("Page {} of {}", number, row.pictures.at(-1));
  $("#page-before").disabled = number === row.pictures[0];
  $("#page-after").disabled = number === row.pictures.at(-1);
  showBoxes();
}

function showBoxes() {
  for (const old of document.querySelectorAll(".box")) old.remove();
  if (!$("#sheet img")?.naturalHeight) return;
  for (const box of framed.boxes?.filter(({ page }) => page === number) ?? []) {
    const element = $("#sheet").appendChild(el("div", { className: framed.place.isNear ? "box near" : "box" }));
    element.style.inset = [box.top, 1 - box.right, 1 - box.bottom, box.left].map((share) => `${100 * share}%`).join(" ");
  }
  if (!$(".box")) return;
  const [pane, box] = [$("#picture"), $(".box")];
  const isInSight = pane.scrollTop < box.offsetTop && box.offsetTop + box.offsetHeight < pane.scrollTop + pane.clientHeight;
  if (!isInSight) pane.scrollTop = box.offsetTop - pane.clientHeight / 2;
  pane.scrollLeft = box.offsetLeft - pane.clientWidth / 2;
  framed.onDrawn?.(box);
  framed.onDrawn = null;
}

export function showPictures(shown) {
  [row, number, framed] = [shown, 0, {}];
  $("#pictures").hidden = !row.pictures.length;
  if (row.pictures.length) turnTo(row.pictures[0]);
}

/** Turn to a place, and frame it. With none, take the frame away. */
export async function frame(place, onDrawn) {
  const asked = (framed = { place, onDrawn });
  if (!place) return showBoxes();
  turnTo(place.page);
  asked.boxes = await get(`rows/${row.key}/boxes`, { start: place.start, end: place.end }).catch(() => []);
  if (framed === asked) showBoxes();
}

const turnBy = (step) => () => turnTo(row.pictures[row.pictures.indexOf(number) + step]);
$("#page-before").onclick = turnBy(-1);
$("#page-after").onclick = turnBy(1);
$("#zoom").onclick = () => {
  $("#zoom").ariaPressed = $("#sheet").classList.toggle("zoomed");
  showBoxes();
};
