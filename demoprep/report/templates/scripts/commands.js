// Shows the command that plays an episode, and copies commands.
//
// Thousands of rows would repeat the same command, so each has only its own arguments. The rest is
// in a template, once. Both are already quoted for a shell.

function toggleCommand(button) {
  const wasShown = button.getAttribute("aria-expanded") === "true";
  button.setAttribute("aria-expanded", !wasShown);
  const place = button.closest("tr, li").querySelector(".place");
  if (wasShown) {
    place.querySelector(".command").remove();
    return;
  }
  const command = document.querySelector("#watch-command").content.cloneNode(true);
  const code = command.querySelector("code");
  writeName(code, `${code.textContent} ${button.dataset.arguments}`);
  place.append(command);
}

async function copyCommand(button) {
  const code = button.parentElement.querySelector("code");
  // Where the browser refuses the clipboard, the selection is still there to be copied by hand.
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-arguments]")) {
    toggleCommand(event.target);
  } else if (event.target.matches(".command button")) {
    copyCommand(event.target);
  }
});
