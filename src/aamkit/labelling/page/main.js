/** Starts the page, and keeps its header, its hint and its contrast sliders up to date. */

import "./commands.js";
import "./progress.js";
import "./reference.js";
import { Failure } from "./api.js";
import { counted, find, part, tell, write } from "./dom.js";
import { showGallery } from "./gallery.js";
import { onFinished, start } from "./navigation.js";
import { missing, objects, onUpdate, state, titleOf, update, wanted } from "./state.js";

const OFFLINE = "aamkit cannot be reached, so editing has stopped. All that was shown as saved is on disk. If it has ended, run the same command again and open the address that it prints.";

function hint() {
  const { tool, image, status, joining } = state;
  const next = wanted();
  if (!image) return "Opening the image…";
  if (image.problem) return "Skip this image with S.";
  if (tool === "ruler") return `Click ${state.rulerEnds.length ? "the other" : "one"} end of a known length.`;
  if (tool === "object") return "Drag a box round the object, or click its first landmark.";
  if (tool === "line" || tool === "curve") {
    return joining.length ? "Shift+click takes all points up to that one. Enter ends it; its first point closes it." : `Click the points of the ${tool} in order.`;
  }
  if (tool === "landmark") {
    return state.schema.given ? "Click where the new landmark is." : "Click each landmark of one object. Name them in the list, join them with J, then accept.";
  }
  if (!objects().length && (image.record.draft || image.record.accepted)) return "Accept the image as empty, or click an object's first landmark.";
  if (!objects().length && status?.model.doing) return "The model is learning. Its proposal appears here in a moment.";
  if (next) return `Click landmark ${titleOf(next)}, or press H if it cannot be seen.`;
  if (missing(objects()) && !image.record.accepted) return `Your other images have ${counted(status?.usual ?? 0, "object")}. If one is missing here, add it with A.`;
  if (image.note) return image.note;
  return image.record.accepted && !image.record.draft ? "Corrections to this image count at once." : "Drag any point that is off, and the rest will follow.";
}

function standing() {
  const record = state.image?.record;
  if (record?.accepted) return record.draft ? "Changed, not yet accepted" : "Accepted";
  return record?.skipped ? "Skipped" : record?.draft ? "In progress" : objects().length ? "Proposed" : "New";
}

const [black, white] = ["black", "white"].map((id) => find(id, HTMLInputElement));
for (const slider of [black, white]) {
  slider.oninput = () => {
    const low = Math.min(black.valueAsNumber, slider === black ? 0.99 : white.valueAsNumber - 0.01);
    update({ contrast: { black: Math.max(low, 0), white: Math.max(white.valueAsNumber, low + 0.01), automatic: false } });
  };
}
part("suspects").onclick = () => showGallery("doubtful", 0);
for (const button of document.querySelectorAll(".close")) button.addEventListener("click", () => button.closest("dialog")?.close());

// A request that nothing waits for, such as the reference picture's. The banner speaks for a server that has gone.
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Failure)) return;
  event.preventDefault();
  if (!event.reason.gone) tell(event.reason.message);
});

let noted = "";

onUpdate(() => {
  const { image, status, contrast, screen } = state;
  for (const id of ["label", "review"]) part(id).hidden = screen !== id;
  write("other-screen", screen === "label" ? "Review" : "Back to the image");
  write("name", screen === "label" ? (image?.name ?? "") : "");
  write("standing", image && screen === "label" ? standing() : "");
  part("standing").dataset.kind = standing();
  write("hint", hint());
  write("problem", image?.problem ?? "");
  write("saved", state.trouble || state.offline ? "Not saving" : state.unsaved ? "Saving…" : "Saved");
  part("saved").classList.toggle("bad", !!state.trouble || state.offline);
  const stuck = state.trouble && `Your last edit is not saved yet, and editing has stopped until it is. ${state.trouble}`;
  const behind = status?.file.problem && `Your work is saved, but ${status.file.name} is not up to date. ${status.file.problem}`;
  write("banner", state.offline ? OFFLINE : stuck || behind || "");
  [black.valueAsNumber, white.valueAsNumber] = (contrast.automatic && image?.automatic) || [contrast.black, contrast.white];
  if (!status) return;
  document.title = `${status.file.name} – aamkit`;
  const { accepted, all } = status.counts;
  write("count", `${status.videos ? counted(accepted, "frame") : `${accepted.toLocaleString("en")} of ${counted(all, "image")}`} accepted`);
  if (status.file.note !== noted) tell((noted = status.file.note));
});

onFinished(() => {
  tell("No image is left to offer. Review the labels, or export them.");
  showGallery("accepted", 0);
});
start();
