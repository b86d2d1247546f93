const hideNamesSwitch = document.getElementById("hide");
try {
  hideNamesSwitch.checked = localStorage.getItem("gdlab-hide-names") === "true";
  hideNamesSwitch.onchange = () =>
    localStorage.setItem("gdlab-hide-names", hideNamesSwitch.checked);
} catch {
  // localStorage throws in a sandboxed page. The switch then works without persistence.
}

// Create tooltips lazily, because the grid can have tens of thousands of cells.
document.onmouseover = ({ target }) => {
  if (!target.matches(".row:not(.head) > i") || target.title) return;
  const column = [...target.parentNode.children].indexOf(target);
  const exercise = document.querySelector(".head").children[column].textContent;
  const label = document.querySelector(`#grid .legend .${target.classList[0]}`).textContent;
  target.title = [`${exercise}: ${label}`, target.dataset.mistake].filter(Boolean).join(", ");
};
