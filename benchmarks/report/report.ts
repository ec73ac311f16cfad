import type { SectionRun } from "../results.js";
import type { Chart, Section, Table } from "../section.js";

/** A section with what one run of it measured. */
export interface Measured {
  section: Section<unknown>;
  run: SectionRun;
}

/** What a set of runs has to say, whether on a terminal or on the page. */
export interface Report {
  /** Where and when they ran, and what was left out. */
  summary: string[];
  headlines: Table[];
  sections: { title: string; method: string; tables: Table[]; charts: Record<string, Chart> }[];
}

/** Sections may have been run at different times, so each day and setting gets a sentence of its own. */
function summarise(measured: Measured[]): string[] {
  const groups = new Map<string, Measured[]>();
  for (const one of measured) {
    const key = `${one.run.startedAt.slice(0, 10)}: ${one.run.setting}`;
    groups.set(key, [...(groups.get(key) ?? []), one]);
  }
  const sentences = [...groups].map(([key, group]) => {
    const which = groups.size > 1 ? ` (${group.map(({ section }) => section.title).join("; ")})` : "";
    return `Measured in ${group.reduce((sum, { run }) => sum + run.seconds, 0)} s on ${key}${which}.`;
  });
  return [...sentences, ...new Set(measured.flatMap(({ run }) => run.notes))];
}

export function makeReport(measured: Measured[]): Report {
  const sections = measured.map(({ section, run }) => ({
    title: section.title,
    method: section.method,
    tables: section.tables(run.data).filter(({ rows }) => rows.length > 0),
    charts: section.charts?.(run.data) ?? {},
  }));
  return {
    summary: summarise(measured),
    headlines: measured.flatMap(({ section, run }) => section.headline?.(run.data) ?? []),
    sections: sections.filter(({ tables }) => tables.length > 0),
  };
}
