// Turns figures, times and keys into words.

const number = new Intl.NumberFormat('en').format;
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1}).format;
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
const words = name => name.replaceAll('_', ' ');
const sentence = text => text[0].toUpperCase() + text.slice(1);
const showTime = time => new Date(time).toLocaleString();
const secondsBetween = (earlier, later) => (new Date(later) - new Date(earlier)) / 1000;

function duration(seconds) {
  if (seconds <= 0) return '–';
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([size]) => seconds >= size);
  return `${compact(seconds / size)} ${unit}`;
}

// A time, and how far it is from now. Both are on Redis's clock.
function moment(time, now) {
  const ahead = secondsBetween(now, time);
  if (ahead === 0) return `${showTime(time)} (now)`;
  return `${showTime(time)} (${ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`})`;
}

const INVISIBLE = /(?! )[\p{C}\p{Z}]/gu;
const spellOut = character => `\\u{${character.codePointAt(0).toString(16)}}`;

// Quotes a key that could be taken for another, and spells out what cannot be seen.
function showKey(key) {
  const isPlain = key !== '' && key === key.trim() && !key.startsWith('"') && key.search(INVISIBLE) < 0;
  return isPlain ? key : JSON.stringify(key).replace(INVISIBLE, spellOut);
}

// Undoes showKey. Any other text is the key itself.
function readKey(text) {
  const unspell = (escape, hex) => (hex ? JSON.stringify(String.fromCodePoint(parseInt(hex, 16))).slice(1, -1) : escape);
  try {
    return text.startsWith('"') ? JSON.parse(text.replace(/\\u\{(\w+)\}|\\./g, unspell)) : text;
  } catch {
    return text;
  }
}
