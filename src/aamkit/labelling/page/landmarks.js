/** The landmarks and their lines: changing them, and their list. Points go by id, so no change here loses one. */

/** @import {Landmark, Line, Schema, XY} from "./types.js" */
import { make, part, tell } from "./dom.js";
import { pinned, saveObjects, select, withActive, withPoint } from "./editing.js";
import { colourOf } from "./marks.js";
import { act, commit } from "./saving.js";
import { activeObject, highlighted, onUpdate, shownObjects, state, takeTool, titleOf, update } from "./state.js";

/** @param {(schema: Schema) => Partial<Schema>} change */
const changeSchema = (change) => act(() => commit({ schema: { ...state.schema, ...change(state.schema) } }));

/** @param {string} name */
const isTaken = (name) => state.schema.landmarks.some((landmark) => landmark.name === name);

/** @param {XY} at */
export const addLandmark = (at) =>
  act(() => {
    let number = state.schema.landmarks.length + 1;
    while (isTaken(`p${number}`)) number += 1;
    const id = crypto.randomUUID().slice(0, 8);
    const schema = { ...state.schema, landmarks: [...state.schema.landmarks, { id, name: `p${number}` }] };
    update({ selected: id, chosen: false });
    takeTool();
    return saveObjects(withActive(withPoint(activeObject(), id, pinned(at))), { schema });
  });

/** @param {string} id */
export function removeLandmark(id) {
  if (!titleOf(id)) return tell("Click a point first, or step to one with N.");
  tell(`Removed landmark ${titleOf(id)} from all images. Undo brings it back, with its points.`);
  update({ selected: "", chosen: false });
  changeSchema(({ landmarks, lines }) => ({
    landmarks: landmarks.filter((landmark) => landmark.id !== id),
    lines: lines.map((line) => ({ ...line, ids: line.ids.filter((each) => each !== id) })).filter(({ ids }) => ids.length > 1),
  }));
}

/** Edit a name in its row. Enter goes on to the next landmark, if that has no name of its own yet. @param {string} id */
export function rename(id) {
  const index = state.schema.landmarks.findIndex((landmark) => landmark.id === id);
  const text = part("landmarks").children[index]?.querySelector(".name");
  if (!text) return;
  const [own, next] = state.schema.landmarks.slice(index);
  const input = document.createElement("input");
  Object.assign(input, { value: own.name, maxLength: 200, ariaLabel: `Name of landmark ${index + 1}` });
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (isComposing) return;
    if (key === "Escape") input.value = own.name;
    if (key === "Escape" || key === "Enter") input.blur();
    if (key === "Enter" && /^p\d+$/.test(next?.name ?? "")) rename(next.id);
  });
  input.onblur = () => {
    const name = input.value.trim();
    input.replaceWith(text);
    if (!name || name === own.name) return;
    if (isTaken(name)) return tell(`Another landmark is named ${name}.`);
    changeSchema(({ landmarks }) => ({ landmarks: landmarks.map((each) => (each.id === id ? { id, name } : each)) }));
  };
  text.replaceWith(input);
  input.focus();
  input.select();
  select(id);
}

/** Add a landmark to the line that is being joined. @param {string} id @param {boolean} run With all those between. */
export function join(id, run) {
  if (id === state.joining[0] && state.joining.length > 2) return finishLine(true);
  const ids = state.schema.landmarks.map((landmark) => landmark.id);
  const [from, to] = [ids.indexOf(state.joining.at(-1) ?? id), ids.indexOf(id)];
  const between = from < to ? ids.slice(from, to) : ids.slice(to + 1, from).reverse();
  update({ joining: [...new Set([...state.joining, ...(run ? between : []), id])] });
}

export function finishLine(closed = false) {
  const line = { ids: state.joining, closed, curve: state.tool === "curve" };
  if (line.ids.length > 1) changeSchema(({ lines }) => ({ lines: [...lines, line] }));
  takeTool();
}

/** @param {string} symbol @param {string} title @param {() => void} run */
const rowButton = (symbol, title, run) =>
  make("button", { title, ariaLabel: title, onclick: (event) => (event.stopPropagation(), run()) }, symbol);

/** @param {Landmark} landmark */
function landmarkRow({ id }) {
  return make(
    "li",
    { id: `landmark-${id}`, onclick: () => select(id), ondblclick: () => rename(id) },
    ...["mark", "number", "name", "likelihood"].map((className) => make("span", { className })),
    rowButton("✎", "Rename", () => rename(id)),
    rowButton("×", "Remove from all images", () => removeLandmark(id)),
  );
}

/** @param {Line} line */
function lineRow(line) {
  const numbers = line.ids.map((id) => state.schema.landmarks.findIndex((landmark) => landmark.id === id) + 1);
  const kind = line.curve ? (line.closed ? "Closed curve" : "Curve") : line.closed ? "Outline" : "Line";
  const path = numbers.length > 5 ? `${numbers[0]}–${numbers[1]} … ${numbers.at(-1)}` : numbers.join("–");
  const remove = () => changeSchema(({ lines }) => ({ lines: lines.filter((each) => each !== line) }));
  return make("li", {}, make("span", { className: "name" }, `${kind} ${path}`), rowButton("×", "Remove the line", remove));
}

let listed = { ids: "", lines: /** @type {Line[]} */ ([]), marked: "" };

onUpdate(() => {
  const { landmarks, lines } = state.schema;
  const now = { ids: landmarks.map(({ id }) => id).join(), lines, marked: highlighted() };
  if (now.ids !== listed.ids) part("landmarks").replaceChildren(...landmarks.map(landmarkRow));
  if (lines !== listed.lines) part("lines").replaceChildren(...lines.map(lineRow));
  const points = shownObjects()[state.active]?.points ?? {};
  landmarks.forEach(({ id, name }, index) => {
    const [row, point] = [part(`landmark-${id}`), points[id]];
    const share = point?.state === "proposed" ? `${Math.round(100 * (point.likelihood ?? 0))} %` : "";
    const texts = { number: `${index + 1}`, name, likelihood: point?.state === "hidden" ? "not visible" : share };
    for (const [kind, text] of Object.entries(texts)) {
      const cell = row.querySelector(`.${kind}`);
      if (cell && cell.textContent !== text) cell.textContent = text;
    }
    row.className = `${point?.state ?? "unplaced"}${id === now.marked ? " marked" : ""}`;
    row.style.setProperty("--mark", point?.state === "proposed" ? colourOf(point) : "");
    if (id === now.marked && id !== listed.marked) row.scrollIntoView({ block: "nearest" });
  });
  listed = now;
});
