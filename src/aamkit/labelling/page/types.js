/**
 * What the page and the server exchange. Positions are in the image's pixels, whose centres are whole numbers.
 *
 * @typedef {[number, number]} XY
 * @typedef {[number, number, number, number]} Box Left, top, width and height.
 *
 * @typedef {object} Point
 * @property {XY | null} at
 * @property {"pinned" | "proposed" | "hidden"} state
 * @property {number | null} [likelihood]
 *
 * @typedef {object} Instance One object. A landmark that has no entry has not been placed.
 * @property {{[id: string]: Point}} points
 * @property {boolean} [mirrored]
 * @property {string | null} [individual] The name that a person gave it.
 * @property {[number, string, string] | null} [tracked] Its frame's time, its status and the name of its track.
 *
 * @typedef {{id: string, name: string}} Landmark
 * @typedef {{ids: string[], closed: boolean, curve: boolean, name?: string}} Line
 * @typedef {{landmarks: Landmark[], lines: Line[], given: boolean, revision: number}} Schema
 * @typedef {{ends: [XY, XY], length: number, unit: string}} Ruler
 *
 * @typedef {object} ImageRecord
 * @property {Instance[] | null} accepted
 * @property {Instance[] | null} draft
 * @property {boolean} skipped
 * @property {Box[]} negatives
 * @property {Ruler | null} ruler
 * @property {number} revision
 *
 * @typedef {{schema?: Schema, records: {[key: string]: ImageRecord}}} Edit
 *
 * @typedef {object} Tile An image with the objects to show on it.
 * @property {string} key
 * @property {string} name
 * @property {XY} size
 * @property {ImageRecord} record
 * @property {Instance[]} objects
 * @property {string} note
 *
 * @typedef {object} Details
 * @property {number} step Of the overview.
 * @property {XY} automatic The black and white of automatic contrast.
 * @property {string} scale
 * @property {number} model The version of the model that made the proposals; 0 for none.
 * @property {{key: string, frame: number, frames: number, rate: number} | null} video
 * @property {string} problem Why the image cannot be shown.
 * @typedef {Tile & Details} OpenImage
 *
 * @typedef {{name: string, doing: string, share: number, running: boolean, result: string, failed: boolean}} Job
 * @typedef {{labels: number, share: number, pixels: number}} HeldOut
 *
 * @typedef {object} Status
 * @property {number} schema Its revision.
 * @property {number} revision Of the image that was asked about.
 * @property {{[list: string]: number}} counts
 * @property {{version: number, labels: number, guessing: boolean, doing: string, note: string}} model
 * @property {number} usual How many objects each accepted image has, or 0 if that varies.
 * @property {number} videos
 * @property {number[]} labelled The accepted frames of the video that was asked about.
 * @property {string[]} individuals The names that accepted objects have.
 * @property {HeldOut[]} errors
 * @property {{name: string, behind: boolean, problem: string, note: string}} file
 * @property {string | null} reference Changes when the reference picture does.
 * @property {Job | null} job
 */

export {};
