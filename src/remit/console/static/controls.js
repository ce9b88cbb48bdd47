// Keyboard shortcuts, and the buttons that act on the page alone.
// This is no module, so it runs before the page shows and misses no early key or choice.
"use strict";

const ACTS = "form[method=post] button";

// A shortcut follows a link or focuses a field. None presses a button.
function useShortcut(event) {
  const target = document.querySelector(`[aria-keyshortcuts~="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("a")) target.click();
  else target.focus();
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-step]")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + by]?.focus();
}

function leave(target) {
  const confirming = document.querySelector(".confirm[open]");
  if (confirming) {
    confirming.open = false;
    confirming.querySelector("summary").focus();
  } else if (target.matches("input, textarea, select")) {
    target.blur();
  }
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") {
    leave(target);
  } else if (target.matches("input:not([type=checkbox]), textarea, select")) {
    return;
  } else if (key === "j" || key === "k") {
    step(key === "j" ? 1 : -1);
  } else {
    useShortcut(event);
  }
}

async function copy(button) {
  try {
    await navigator.clipboard.writeText(JSON.parse(button.dataset.copy));
    button.textContent = "Copied";
  } catch {
    button.textContent = "Could not copy";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function onClick(event) {
  const { target } = event;
  // The second half of a double click may land on a button that the first half brought there.
  if (event.detail > 1 && target.closest(ACTS)) {
    event.preventDefault();
    target.closest(ACTS).blur();
  }
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-fold]")) {
    for (const file of target.closest(".patch").querySelectorAll(".file")) {
      file.open = target.dataset.fold === "open";
    }
  }
  const link = target.closest(".files a");
  if (link) document.getElementById(link.hash.slice(1)).open = true;
}

function onChange({ target }) {
  if (target.matches(".filters select")) target.form.requestSubmit();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
document.addEventListener("change", onChange);
// After Back, a browser would show the filters as they were left, above a list that has others.
window.addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelector(".filters")?.reset();
});
