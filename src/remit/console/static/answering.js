// The form that answers an approval or a question. Typing never answers: on a page that waits,
// every character goes into the form's field, and Enter there only begins a new line. Tab can
// reach a button, so Enter and the space bar alone do not press one.
// This is no module, so it runs before the page shows and misses no early key.
"use strict";

const DRAFT = `draft:${location.pathname}`;
const ANSWERS = "#answer button";
const PATIENCE_MS = 30000;
// Characters that were typed while the page loaded or an answer was on its way; otherwise null.
let held = [];

const field = () => document.getElementById("typed");

function isCharacter({ key, ctrlKey, altKey, metaKey }) {
  // Some keyboards make a character with Ctrl and Alt together.
  const isCommand = metaKey || (ctrlKey && !altKey);
  return !isCommand && ([...key].length === 1 || ["Dead", "Process"].includes(key));
}

// Approving always takes Shift. Without it, the chord presses the button that has the focus,
// or else sends what was typed.
function buttonFor({ shiftKey, target }) {
  const named = (chord) => document.querySelector(`[aria-keyshortcuts="${chord}"]`);
  const approve = named("Control+Shift+Enter");
  if (shiftKey) return approve;
  if (target.matches(ANSWERS)) return target === approve ? null : target;
  return field()?.value.trim() ? named("Control+Enter") : null;
}

function onAnswerKey(event) {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && !target.matches("a")) {
    event.preventDefault();
    if (!event.repeat) buttonFor(event)?.click();
  } else if (target.matches(ANSWERS) && key === "Enter") {
    event.preventDefault();
    const chord = target.getAttribute("aria-keyshortcuts") ?? "Control+Enter";
    document.getElementById("refusal").textContent =
      `Typing never answers. To press this button, click it or use ${chord}.`;
  } else if (isCharacter(event) && held) {
    event.preventDefault();
    event.stopImmediatePropagation();
    if ([...key].length === 1) held.push(key);
  } else if (isCharacter(event) && field()) {
    event.stopImmediatePropagation();
    // A space still scrolls the page and unfolds a file.
    if (key !== " " || target.matches(ANSWERS)) field().focus();
  }
}

// The space bar presses a button when it is let go.
function onKeyUp(event) {
  if (event.key === " " && event.target.matches(ANSWERS)) event.preventDefault();
}

function release() {
  const keys = held;
  held = null;
  if (!field()) {
    const pressed = (key) => new KeyboardEvent("keydown", { key, bubbles: true });
    for (const key of keys) document.body.dispatchEvent(pressed(key));
  } else if (keys.length) {
    field().value += keys.join("");
    field().focus();
    keepDraft();
  }
}

function keepDraft() {
  sessionStorage.setItem(DRAFT, field().value);
}

// Why the answer was not recorded, or null.
async function post(form, button) {
  try {
    const body = new URLSearchParams(new FormData(form, button));
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(form.action, { method: "POST", body, signal, redirect: "manual" });
    return response.type === "opaqueredirect" ? null : await response.text();
  } catch {
    return "The console did not reply, so your answer may not be recorded.";
  }
}

// The page stays, so neither the field's text nor the next key is lost on the way.
async function onAnswer(event) {
  const form = event.target;
  if (form.id !== "answer") return;
  event.preventDefault();
  if (held) return;
  held = [];
  const refusal = await post(form, event.submitter);
  if (refusal === null) {
    sessionStorage.removeItem(DRAFT);
    form.remove();
    await (await import("./live.js")).poll();
    document.getElementById("verdict").scrollIntoView({ block: "nearest" });
  } else {
    document.getElementById("refusal").textContent = refusal;
    field().focus();
  }
  release();
}

// A draft outlives a reload, a visit to another page, and an answer from elsewhere.
function onLoaded() {
  const draft = sessionStorage.getItem(DRAFT) ?? "";
  if (field()) {
    field().value = draft;
  } else if (draft.trim()) {
    document.querySelector("#draft pre").textContent = draft;
    document.getElementById("draft").hidden = false;
  }
  release();
}

document.addEventListener("keydown", onAnswerKey);
document.addEventListener("paste", () => field()?.focus());
document.addEventListener("keyup", onKeyUp);
document.addEventListener("submit", onAnswer);
document.addEventListener("input", ({ target }) => target === field() && keepDraft());
document.addEventListener("DOMContentLoaded", onLoaded);
