/** How the model is doing: its held-out error as the labels grow. */

/** @import {HeldOut, Status} from "./types.js" */
import { counted, find, part, write } from "./dom.js";
import { onUpdate, state } from "./state.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [260, 76, 34, 8, 16];
/** The error has levelled off if half as many labels again lowered it by less than this share. */
const LEVEL = 0.05;

/** @param {string} tag @param {{[name: string]: string | number}} attributes */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** @param {HeldOut[]} errors */
function chart(errors) {
  const [first, last] = [errors[0].labels, errors[errors.length - 1].labels];
  const most = Math.max(...errors.map(({ share }) => share), 1e-4);
  const floor = HEIGHT - BOTTOM;
  const places = errors.map(({ labels, share }) => [
    LEFT + ((labels - first) / (last - first)) * (WIDTH - LEFT - 4),
    floor - (share / most) * (floor - TOP),
  ]);
  const [x, y] = places[places.length - 1];
  return [
    shape("path", { d: `M${LEFT} ${TOP}V${floor}H${WIDTH}`, class: "axis" }),
    shape("polyline", { points: places.join(" ") }),
    shape("circle", { cx: x, cy: y, r: 3 }),
    shape("text", { x: LEFT - 4, y: TOP + 4, "text-anchor": "end" }, `${(100 * most).toFixed(most < 0.1 ? 1 : 0)}%`),
    shape("text", { x: LEFT - 4, y: floor, "text-anchor": "end" }, "0"),
    shape("text", { x: LEFT, y: HEIGHT - 3 }, `${first}`),
    shape("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, counted(last, "label")),
  ];
}

/** Single figures are noisy, so the newest third is compared with the third before it. @param {HeldOut[]} errors */
function advice(errors) {
  const last = errors.at(-1);
  if (!last) return "Its error on your images shows here from six labels on.";
  const [earlier, later] = [1, 2].map((third) => {
    const some = errors.filter(({ labels }) => Math.ceil((3 * labels) / last.labels) === third + 1);
    return some.reduce((sum, { share }) => sum + share, 0) / some.length;
  });
  if (!earlier || last.labels < 15) return "";
  return later > (1 - LEVEL) * earlier ? "It has levelled off: time to fit the rest." : "It is still falling: more labels help.";
}

let shown = /** @type {Status | null} */ (null);

onUpdate(() => {
  if (!state.status || state.status === shown) return;
  const { model, errors, counts } = (shown = state.status);
  const last = errors.at(-1);
  write("learning", model.doing || (model.labels ? `Learned from ${counted(model.labels, "label")}` : model.version ? "Ready" : "No labels yet"));
  part("learning").classList.toggle("busy", !!model.doing);
  write("error", last ? `Held-out error ${(100 * last.share).toFixed(1)} % of size, ${last.pixels.toFixed(1)} px` : "");
  write("advice", model.note || (model.guessing ? "Check every point: until about six labels, the likelihoods are guesses." : advice(errors)));
  find("chart", SVGSVGElement).replaceChildren(...(errors.length > 1 ? chart(errors) : []));
  part("suspects").hidden = !counts.doubtful;
  write("suspects", `${counted(counts.doubtful, "image")} to check`);
});
