/** An image's scale, from two clicks and a length. */

/** @import {Ruler, XY} from "./types.js" */
import { get } from "./api.js";
import { find, part, write } from "./dom.js";
import { changeRecord } from "./editing.js";
import { distance } from "./geometry.js";
import { act } from "./saving.js";
import { onUpdate, state, takeTool, update } from "./state.js";

const dialog = find("ruler", HTMLDialogElement);
const [length, unit] = ["length", "unit"].map((id) => find(id, HTMLInputElement));

/** @param {XY} at */
export function addRulerEnd(at) {
  const [first] = state.rulerEnds;
  if (first && distance(first, at) < 1) return;
  update({ rulerEnds: [...state.rulerEnds, at] });
  if (!first) return;
  write("span", distance(first, at).toFixed(1));
  dialog.showModal();
  length.select();
}

/** @param {Ruler | null} ruler */
const setRuler = (ruler) => act(() => changeRecord({ ruler }));

find("measure", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  const [a, b] = state.rulerEnds;
  if (length.valueAsNumber > 0) setRuler({ ends: [a, b], length: length.valueAsNumber, unit: unit.value.trim() });
  dialog.close();
};
dialog.onclose = () => takeTool();
part("forget-scale").onclick = () => setRuler(null);

let described = /** @type {{key?: string, ruler?: Ruler | null}} */ ({});

onUpdate(async () => {
  const { image } = state;
  write("scale", image?.scale || "No scale: results are in pixels");
  part("forget-scale").hidden = !image?.record.ruler;
  if (state.unsaved) return;
  const changed = described.key === image?.key && described.ruler !== image?.record.ruler;
  described = { key: image?.key, ruler: image?.record.ruler };
  if (image && changed) {
    image.scale = (await get("image", { key: image.key })).scale;
    update();
  }
});
