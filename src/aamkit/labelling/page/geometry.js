/** Boxes, and the mapping between an image and a canvas. */

/** @import {Box, Instance, XY} from "./types.js" */
import { state } from "./state.js";

/** @typedef {{scale: number, x: number, y: number}} Camera An image's point is drawn at `scale` times it, plus x and y. */

/** @param {Camera} camera @param {XY} point @returns {XY} */
export const toCanvas = ({ scale, x, y }, point) => [point[0] * scale + x, point[1] * scale + y];

/** @param {Camera} camera @param {XY} point @returns {XY} */
export const toImage = ({ scale, x, y }, point) => [(point[0] - x) / scale, (point[1] - y) / scale];

/** @param {XY} a @param {XY} b */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** The camera that has a point in the middle of a canvas. @param {HTMLElement} canvas @param {XY} point @param {number} scale */
export function centred(canvas, point, scale) {
  return { scale, x: canvas.clientWidth / 2 - point[0] * scale, y: canvas.clientHeight / 2 - point[1] * scale };
}

/** The camera that fits a box into a canvas, with a share of it to spare. @param {HTMLElement} canvas @param {Box} box @param {number} margin */
export function framing(canvas, [left, top, width, height], margin) {
  const scale = Math.min(canvas.clientWidth / Math.max(width, 8), canvas.clientHeight / Math.max(height, 8));
  return centred(canvas, [left + width / 2, top + height / 2], scale / (1 + margin));
}

/** @param {XY} size @returns {Box} */
export const wholeImage = (size) => [-0.5, -0.5, ...size];

/** @param {XY[]} points @returns {Box} */
export function boxRound(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]).sort((a, b) => a - b));
  return [xs[0], ys[0], xs[xs.length - 1] - xs[0], ys[ys.length - 1] - ys[0]];
}

/** The box round objects' visible points, if there are two or more. @param {Instance[]} objects */
export function bounds(objects) {
  const points = objects.flatMap((object) => state.schema.landmarks.map(({ id }) => object.points[id]));
  const places = points.flatMap((point) => (point?.at && point.state !== "hidden" ? [point.at] : []));
  return places.length > 1 ? boxRound(places) : null;
}
