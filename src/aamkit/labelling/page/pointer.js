/** The mouse, pen or finger on the large canvas. */

/** @import {XY} from "./types.js" */
import { addObject, changeRecord, pin, pinned, placeNext, refitted, toggleHidden, withPoint } from "./editing.js";
import { boxRound, distance, toImage } from "./geometry.js";
import { addLandmark, join } from "./landmarks.js";
import { addRulerEnd } from "./ruler.js";
import { act } from "./saving.js";
import { camera, canvas, pan, zoom } from "./stage.js";
import { activeObject, objects, state, update, wanted } from "./state.js";

/** In screen pixels: how near a press must be to take a point, also while placing others, and when it becomes a drag. */
const [REACH, PLACING_REACH, SLACK] = [12, 4, 3];

/** @typedef {{move?: (event: PointerEvent) => void, end: (event: PointerEvent, moved: boolean) => void}} Gesture */
let held = /** @type {{gesture: Gesture, from: XY, moved: boolean, pointer: number} | null} */ (null);

/** @param {MouseEvent} event @returns {XY} */
function onCanvas({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

/** @param {MouseEvent} event */
const onImage = (event) => toImage(camera, onCanvas(event));

/** The nearest point within reach. @param {XY} place */
function pointNear(place) {
  const placing = state.tool === "landmark" || (state.tool === "point" && wanted());
  let [best, least] = [/** @type {{index: number, id: string, at: XY} | null} */ (null), (placing ? PLACING_REACH : REACH) / camera.scale];
  for (const [index, { points }] of objects().entries()) {
    for (const { id } of state.schema.landmarks) {
      const at = points[id]?.at;
      if (at && distance(at, place) < least) [best, least] = [{ index, id, at }, distance(at, place)];
    }
  }
  return state.shows.marks ? best : null;
}

/** The other points follow while one is dragged, with one request under way at a time. @param {string} id @param {XY} from @returns {Gesture} */
function dragging(id, from) {
  let [at, fitted, busy, over] = [from, activeObject(), false, false];
  const show = () => over || update({ dragged: withPoint(fitted, id, pinned(at)) });
  async function follow() {
    busy = true;
    for (let asked = from; asked !== at && !over; show()) {
      asked = at;
      fitted = await refitted(withPoint(activeObject(), id, pinned(at)));
    }
    busy = false;
  }
  return {
    move(event) {
      at = onImage(event);
      show();
      if (!busy) follow();
    },
    end(event, moved) {
      over = true;
      if (event.type === "pointercancel") update({ dragged: null });
      else if (moved || activeObject().points[id]?.state === "proposed") pin(id, moved ? onImage(event) : from);
    },
  };
}

/** A drag pans, and a click does something else. @param {PointerEvent} press @param {() => unknown} click @returns {Gesture} */
function panning(press, click) {
  let last = onCanvas(press);
  return {
    move(event) {
      const now = onCanvas(event);
      pan(now[0] - last[0], now[1] - last[1]);
      last = now;
    },
    end: (event, moved) => moved || event.type === "pointercancel" || click(),
  };
}

/** @param {PointerEvent} press @returns {Gesture} */
function gestureOf(press) {
  const at = onImage(press);
  const near = pointNear(at);
  const { tool } = state;
  if (press.button !== 0 || state.image?.problem) return panning(press, () => {});
  if (tool === "ruler") return panning(press, () => addRulerEnd(at));
  if (tool === "line" || tool === "curve") {
    return panning(press, () => near && (update({ active: near.index }), join(near.id, press.shiftKey)));
  }
  if (tool === "object") {
    return {
      move: (event) => update({ box: boxRound([at, onImage(event)]) }),
      end: (event) => event.type === "pointercancel" || addObject(state.box ?? at),
    };
  }
  if (press.shiftKey && state.selected) return panning(press, () => pin(state.selected, at));
  if (!near) return panning(press, () => (tool === "landmark" ? addLandmark(at) : placeNext(at)));
  update({ active: near.index, selected: near.id, chosen: true, dragged: null });
  return dragging(near.id, near.at);
}

/** Whether a press is under way, during which keys do nothing. */
export const isHeld = () => !!held;

canvas.onpointerdown = (event) => {
  if (held || !state.image || event.button > 1) return;
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  update({ playing: false });
  held = { gesture: gestureOf(event), from: onCanvas(event), moved: false, pointer: event.pointerId };
};

canvas.onpointermove = (event) => {
  if (held?.pointer === event.pointerId) {
    held.moved ||= distance(held.from, onCanvas(event)) >= SLACK;
    if (held.moved) held.gesture.move?.(event);
  }
  const near = held ? null : pointNear(onImage(event));
  update({ pointer: onImage(event), hovered: near?.index === state.active ? near.id : "" });
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (held?.pointer !== event.pointerId) return;
  const { gesture, moved } = held;
  held = null;
  gesture.end(event, moved);
};

canvas.onpointerleave = () => update({ pointer: null, hovered: "" });

canvas.oncontextmenu = (event) => {
  event.preventDefault();
  if (held) return;
  const [x, y] = onImage(event);
  const near = pointNear([x, y]);
  if (near) {
    update({ active: near.index, selected: near.id, chosen: true });
    toggleHidden();
  } else {
    act(() => {
      const all = state.image?.record.negatives ?? [];
      const negatives = all.filter(([left, top, width, height]) => x < left || y < top || x > left + width || y > top + height);
      return negatives.length < all.length && changeRecord({ negatives });
    });
  }
};

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33);
    // A pinch on a trackpad arrives as small turns of the wheel with Ctrl held.
    zoom(Math.exp(-Math.max(-0.7, Math.min(pixels * (event.ctrlKey ? 0.01 : 0.002), 0.7))), onCanvas(event));
  },
  { passive: false },
);
