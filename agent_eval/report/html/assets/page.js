// The scripts are joined into one module. Strings only ever become text nodes.

function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const part of content.flat(Infinity)) {
    if (part) element.append(part);
  }
  return element;
}

function toned(tone, element) {
  element.dataset.tone = tone;
  return element;
}

function badge(tone, label) {
  return toned(tone, el("span.badge", label));
}

function sentence(words) {
  return words.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));
}

function number(value, digits = 0) {
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

// The page follows the system's theme until the button is used.
const themeButton = document.getElementById("theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  return chosen ? chosen === "dark" : systemIsDark.matches;
}

function showTheme() {
  themeButton.setAttribute("aria-pressed", isDark());
}

themeButton.addEventListener("click", () => {
  document.documentElement.style.colorScheme = isDark() ? "light" : "dark";
  showTheme();
});
systemIsDark.addEventListener("change", showTheme);
themeButton.hidden = false;
showTheme();
