// A document's pages, or a chat's images, one at a time.

import { served } from "./address.js";
import { get } from "./api.js";
import { $, el } from "./dom.js";
import { t } from "./words.js";

let row;
let number;
let latest; // the place last asked for
let boxes = [];

function turnTo(wanted) {
  if (wanted !== number) {
    const image = el("img", { src: served(`api/rows/${row.key}/pictures/${wanted}`), alt: t("Page {}", wanted) });
    image.onload = showBoxes;
    image.onerror = () => image.replaceWith(el("p", {}, t("This page cannot be shown. Its file may have been moved or changed.")));
    $("#sheet").replaceChildren(image);
    $("#picture").scrollTop = 0;
  }
  number = wanted;
  $("#pager span").textContent = t("Page {} of {}", number, row.pictures);
  $("#page-before").disabled = number === 1;
  $("#page-after").disabled = number === row.pictures;
  showBoxes();
}

function showBoxes() {
  for (const old of document.querySelectorAll(".box")) old.remove();
  if (!$("#sheet img")?.naturalHeight) return;
  for (const box of boxes.filter(({ page }) => page === number)) {
    const element = $("#sheet").appendChild(el("div", { className: "box" }));
    element.style.inset = [box.top, 1 - box.right, 1 - box.bottom, box.left].map((share) => `${100 * share}%`).join(" ");
  }
  $(".box")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function showPictures(shown) {
  [row, number, latest, boxes] = [shown, 0, null, []];
  $("#pictures").hidden = !row.pictures;
  if (row.pictures) turnTo(1);
}

/** Turn to the value at `path`, and frame it. */
export async function showPlace(path) {
  const place = (latest = new Map(row.places).get(path));
  boxes = [];
  turnTo(place?.page ?? number);
  if (!place) return;
  const found = await get(`rows/${row.key}/boxes`, { start: place.start, end: place.end }).catch(() => []);
  if (latest !== place) return;
  boxes = found;
  showBoxes();
}

$("#page-before").onclick = () => turnTo(number - 1);
$("#page-after").onclick = () => turnTo(number + 1);
$("#zoom").onclick = () => {
  $("#zoom").ariaPressed = $("#sheet").classList.toggle("zoomed");
  showBoxes();
};
