// The body of a function that lists what makes the page hard to read as it is now laid out.
const LEAST_CONTRAST = 4.5, LONGEST_WORD = 24;
const flaws = [];

const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
function luminance(colour) {
  const linear = channels(colour).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
}
function background(element) {
  const colour = getComputedStyle(element).backgroundColor;
  return channels(colour)[3] === 0 ? background(element.parentElement) : colour;
}

const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
const range = document.createRange();
const width = document.documentElement.clientWidth;
while (texts.nextNode()) {
  const text = texts.currentNode, element = text.parentElement;
  if (!text.data.trim() || !element.checkVisibility()) continue;
  const [dark, light] = [getComputedStyle(element).color, background(element)]
    .map(luminance).sort((a, b) => a - b);
  if ((light + 0.05) / (dark + 0.05) < LEAST_CONTRAST) flaws.push(`faint: ${text.data}`);
  for (const word of text.data.matchAll(/\w+/g)) {
    range.setStart(text, word.index);
    range.setEnd(text, word.index + word[0].length);
    const lines = range.getClientRects().length;
    if (lines > 1 && word[0].length <= LONGEST_WORD) flaws.push(`broken: ${word[0]}`);
  }
}
if (document.documentElement.scrollWidth > width) flaws.push("too wide: the page");
return flaws;
