// A table as CSV text that both densejudge and a spreadsheet read rightly.

const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not read the file as UTF-8

/** Text that a spreadsheet would run gets a ' first, which densejudge takes off again. */
function cell(value) {
  const isFormula = /^\s*[=+\-@]/.test(value) && Number.isNaN(Number(value));
  const text = isFormula ? `'${value.trimStart()}` : String(value ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** The columns are `first`, and then each other one in which some row has a value. */
export function toCsv(rows, first) {
  const filled = rows.flatMap((row) => Object.keys(row).filter((name) => row[name] != null));
  const names = [...new Set([...first, ...filled])];
  const lines = [names, ...rows.map((row) => names.map((name) => row[name]))];
  return BYTE_ORDER_MARK + lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("");
}
