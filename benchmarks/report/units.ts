const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** What was not measured is a dash, in every unit. */
function unit(show: (value: number) => string): (value: number | undefined) => string {
  return (value) => (value === undefined || Number.isNaN(value) ? "–" : show(value));
}

export const number = unit((value) => threeDigits.format(value));
export const count = unit((value) => value.toLocaleString("en"));
export const ms = unit((value) => `${number(value)} ms`);
export const times = unit((value) => `${number(value)}×`);
export const percent = unit((value) => `${number(100 * value)}%`);
export const bytes = unit((value) =>
  Math.abs(value) >= 999_500 ? `${number(value / 1e6)} MB` : `${number(value / 1e3)} kB`,
);
