/** Every command with its key. The toolbar, the help and the keyboard are all made from this table. */

/** @import {Tool} from "./state.js" */
import { find, make, part } from "./dom.js";
import * as edit from "./editing.js";
import { fitTheRest, showExport } from "./finishing.js";
import { acceptPage, showGallery, turnPage } from "./gallery.js";
import { finishLine, removeLandmark, rename } from "./landmarks.js";
import { goBack, open, openNeighbour, openNext } from "./navigation.js";
import { isHeld } from "./pointer.js";
import { act, history, inTurn, travel } from "./saving.js";
import { frame, zoom } from "./stage.js";
import { highlighted, objects, onUpdate, state, takeTool, update } from "./state.js";
import { togglePlaying } from "./video.js";

/**
 * @typedef {object} Command
 * @property {string} key
 * @property {string} title
 * @property {(event: Event) => unknown} run
 * @property {boolean} [bar] Whether it has a button in the toolbar.
 * @property {boolean} [repeats] Whether holding its key repeats it.
 * @property {"review" | "both"} [screen] Where it works, if not only on the image.
 * @property {() => boolean} [on] Whether its button is shown as pressed.
 * @property {() => boolean} [possible]
 */

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ALIASES = { Backspace: "Delete", "Shift+Backspace": "Shift+Delete", "Ctrl+Shift+Z": "Ctrl+Y", "=": "+", " ": "Space", PageUp: ",", PageDown: "." };
const MOUSE = [
  ["Drag a point", "Pin it there and refit the rest"],
  ["Click a point", "Select it and pin it"],
  ["Shift+click", "Put the selected point here"],
  ["Right-click", "Not visible; or clear a “not this”"],
  ["Drag or wheel", "Pan or zoom"],
  ["← ↑ → ↓", "Nudge by a pixel; Shift 5, Alt ¼"],
];

/** @param {Tool} tool */
const toolOf = (tool) => ({ run: () => takeTool(state.tool === tool ? "point" : tool), on: () => state.tool === tool, bar: true });

/** @param {keyof typeof state.shows} what */
const switchOf = (what) => ({ run: () => update({ shows: { ...state.shows, [what]: !state.shows[what] } }), on: () => state.shows[what] });

/** @param {boolean} back */
const travelOf = (back) => ({
  run: () => act(() => travel(back, open).then(() => (state.screen === "review" ? showGallery() : undefined))),
  possible: () => (back ? history.done : history.undone).length > 0,
});

const onObject = { bar: true, possible: () => objects().length > 0 };
const isJoining = () => state.tool === "line" || state.tool === "curve";

function toggleScreen() {
  if (state.screen === "label") return inTurn(() => showGallery());
  update({ screen: "label" });
  return state.image ?? inTurn(openNext);
}

/** @param {number} by */
const step = (by) => (state.screen === "review" ? turnPage(by) : inTurn(() => openNeighbour(by)));

/** @type {{[group: string]: Command[]}} */
const GROUPS = {
  Image: [
    { key: "Enter", title: "Accept", run: () => (isJoining() ? finishLine() : edit.accept()) },
    { key: "S", title: "Skip", run: edit.skip },
    { key: "B", title: "Back", run: () => inTurn(goBack) },
    { key: ",", title: "Previous file, frame or page", run: () => step(-1), screen: "both" },
    { key: ".", title: "Next file, frame or page", run: () => step(1), screen: "both" },
    { key: "Space", title: "Play or pause a video", run: togglePlaying },
    { key: "Shift+U", title: "Take it out of the labels", run: edit.withdraw },
    { key: "Ctrl+Z", title: "Undo", ...travelOf(true), screen: "both" },
    { key: "Ctrl+Y", title: "Redo", ...travelOf(false), screen: "both" },
  ],
  Point: [
    { key: "N", title: "Next point", run: () => edit.selectNext(1), bar: true, repeats: true },
    { key: "P", title: "Previous point", run: () => edit.selectNext(-1), repeats: true },
    { key: "W", title: "Least likely", run: edit.selectWorst, bar: true },
    { key: "H", title: "Not visible", run: edit.toggleHidden, bar: true },
    { key: "Shift+H", title: "Hide unlikely", run: edit.hideUnlikely, bar: true },
    { key: "U", title: "Unpin", run: edit.unpin, bar: true },
  ],
  Object: [
    { key: "A", title: "Add object", ...toolOf("object") },
    { key: "Delete", title: "Remove", run: () => edit.removeObject(false), ...onObject },
    { key: "X", title: "Not this", run: () => edit.removeObject(true), ...onObject },
    { key: "F", title: "Flip", run: () => edit.refit({ move: "mirror" }), ...onObject },
    { key: "T", title: "Turn round", run: () => edit.refit({ move: "turn" }), ...onObject },
    { key: "R", title: "Refit with the newest model", run: () => edit.refit({}) },
    { key: "O", title: "Next object", run: () => update({ active: (state.active + 1) % (objects().length || 1) }) },
    { key: "1–9", title: "Say which individual it is", run: (event) => event instanceof KeyboardEvent && edit.nameIndividual(Number(event.key)) },
  ],
  Landmarks: [
    { key: "L", title: "Add landmark", ...toolOf("landmark") },
    { key: "J", title: "Line or outline", ...toolOf("line") },
    { key: "C", title: "Curve", ...toolOf("curve") },
    { key: "F2", title: "Rename", run: () => rename(highlighted()) },
    { key: "Shift+Delete", title: "Remove from all images", run: () => removeLandmark(highlighted()) },
    { key: "Escape", title: "Put the tool down", run: () => takeTool() },
  ],
  View: [
    { key: "Z", title: "Zoom to objects", run: () => frame(true), bar: true },
    { key: "0", title: "Whole image", run: () => frame(false), bar: true },
    { key: "+", title: "Zoom in", run: () => zoom(1.4), repeats: true },
    { key: "-", title: "Zoom out", run: () => zoom(1 / 1.4), repeats: true },
    { key: "Q", title: "Magnifier", ...switchOf("magnifier") },
    { key: "I", title: "Numbers", ...switchOf("numbers") },
    { key: "V", title: "Marks", ...switchOf("marks") },
    { key: "M", title: "Set the scale", ...toolOf("ruler") },
    {
      key: "D",
      title: "Auto contrast",
      run: () => update({ contrast: { black: 0, white: 1, automatic: !state.contrast.automatic } }),
      on: () => state.contrast.automatic,
      bar: true,
    },
  ],
  Project: [
    { key: "G", title: "Review, or back to the image", run: toggleScreen, screen: "both" },
    { key: "Shift+Enter", title: "Accept a page of fits", run: acceptPage, screen: "review" },
    { key: "Shift+R", title: "Fit the rest", run: fitTheRest, screen: "both" },
    { key: "E", title: "Export", run: showExport, screen: "both" },
    { key: "?", title: "All keys", run: () => find("help", HTMLDialogElement).showModal(), screen: "both" },
  ],
};
const COMMANDS = new Map(Object.values(GROUPS).flatMap((group) => group.map((command) => [command.key, command])));

/** @param {string} key */
const keycap = (key) => make("kbd", {}, key.replace("Delete", "Del").replace(",", "PgUp").replace(".", "PgDn").replace("Ctrl+", navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl+"));

for (const [group, commands] of Object.entries(GROUPS)) {
  const buttons = commands.filter(({ bar }) => bar).map(({ key, title }) => make("button", { value: key }, title));
  if (buttons.length) part("tools").append(make("h2", {}, group), ...buttons);
}
const sections = Object.entries(GROUPS).map(([group, list]) => ({ group, rows: list.map(({ key, title }) => [key, title]) }));
for (const { group, rows } of [{ group: "Mouse and arrows", rows: MOUSE }, ...sections]) {
  const lines = rows.map(([key, title]) => make("p", {}, make("span", {}, title), keycap(key)));
  part("keys").append(make("section", {}, make("h2", {}, group), ...lines));
}

/** A button whose value is a key does what that key does. */
const buttons = [...document.querySelectorAll("button")].flatMap((button) => {
  const command = COMMANDS.get(button.value);
  if (!command) return [];
  button.append(keycap(command.key));
  button.onclick = command.run;
  return [{ button, command }];
});

onUpdate(() => {
  for (const { button, command } of buttons) {
    if (command.on) button.ariaPressed = String(command.on());
    if (command.possible) button.disabled = !command.possible();
  }
});

/** @param {KeyboardEvent} event */
function nameOf({ key, shiftKey, ctrlKey, metaKey }) {
  const symbol = key.length === 1 && key.toUpperCase() === key.toLowerCase(); // Shift is part of typing it.
  const name = `${ctrlKey || metaKey ? "Ctrl+" : ""}${shiftKey && !symbol ? "Shift+" : ""}${key.length === 1 ? key.toUpperCase() : key}`;
  return /^[1-9]$/.test(name) ? "1–9" : ALIASES[/** @type {keyof ALIASES} */ (name)] ?? name;
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const typing = target instanceof HTMLInputElement || document.querySelector("dialog[open]");
  const pressing = target instanceof HTMLButtonElement && ["Enter", "Space"].includes(nameOf(event));
  if (typing || pressing || isHeld()) return;
  const arrow = state.screen === "label" && ARROWS[/** @type {keyof ARROWS} */ (event.key)];
  const command = event.altKey ? undefined : COMMANDS.get(nameOf(event));
  if (arrow) {
    const pixels = event.shiftKey ? 5 : event.altKey ? 0.25 : 1;
    if (!event.repeat || !state.unsaved) edit.nudge(arrow[0] * pixels, arrow[1] * pixels);
  } else if (!command || ![state.screen, "both"].includes(command.screen ?? "label")) return;
  else if (command.repeats || !event.repeat) command.run(event);
  event.preventDefault();
});

// After the mouse has used a control, keys go back to the image.
addEventListener("click", ({ detail }) => {
  const control = document.activeElement;
  if (detail && control instanceof HTMLElement && control.matches("button, [type=range]") && !control.closest("dialog")) control.blur();
});
