/** Long jobs, which the server runs one at a time: fitting the rest, and exporting. */

import { get, post } from "./api.js";
import { find, make, part, tell, write } from "./dom.js";
import { showGallery } from "./gallery.js";
import { refreshStatus, reload } from "./navigation.js";
import { inTurn } from "./saving.js";
import { onUpdate, state } from "./state.js";

const dialog = find("export", HTMLDialogElement);
const format = find("format", HTMLSelectElement);
/** Whether this page started the job, and has yet to show how it ended. */
let waiting = false;

/** @param {string} path @param {object} [body] */
const startJob = (path, body) =>
  inTurn(async () => {
    await post(path, body);
    await refreshStatus();
    waiting = true;
  });

export const fitTheRest = () => startJob("fit");

export async function showExport() {
  if (!format.length) {
    /** @type {[string, string][]} */
    const formats = await get("formats");
    format.append(...formats.map(([value, title]) => make("option", { value }, title)));
  }
  dialog.showModal();
}

for (const what of ["labels", "table", "model"]) {
  const fits = find("with-fits", HTMLInputElement);
  part(`export-${what}`).onclick = () => startJob("export", { what, format: format.value, fits: fits.checked });
}
part("cancel").onclick = () => post("cancel").then(refreshStatus);

function paint() {
  const job = state.status?.job;
  const running = !!job?.running;
  part("job").hidden = !running;
  for (const button of document.querySelectorAll("button")) if (button.classList.contains("job")) button.disabled = running;
  if (!job) return;
  write("doing", job.doing);
  find("share", HTMLProgressElement).value = job.share;
  write("exported", job.name === "export" ? (running ? `${job.doing}…` : job.result) : "");
  part("exported").classList.toggle("bad", job.failed);
  if (running || !waiting) return;
  waiting = false;
  if (!dialog.open) tell(job.result);
  // The gallery does not open under the hands of someone who has gone on labelling.
  if (job.name === "fit" && !job.failed && (state.screen === "review" || !state.pointer)) {
    inTurn(() => reload().then(() => showGallery("fitted", 0)));
  }
}

onUpdate(paint);
setInterval(() => waiting && paint(), 300);
