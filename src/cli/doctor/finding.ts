export interface Finding {
  check: string;
  /** `fail` means that threads can be lost or calls refused as things stand. */
  status: "ok" | "warn" | "fail";
  found: string;
  /** What to change. */
  advice?: string | undefined;
}

export function finding(check: string, status: Finding["status"], found: string, advice?: string): Finding {
  return { check, status, found, advice };
}
