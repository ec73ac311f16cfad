import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { messageOf, quote } from "../errors.js";
import { usageError } from "./failure.js";

/** What the user's module exports: its default export, called if it is a function, or else its named exports. */
export async function loadModule(path: string, flag: string): Promise<unknown> {
  if (!existsSync(path)) {
    // A connection string is an easy slip, and holds a password in any of many ways.
    if (/:\/\/|[=@]/.test(path)) throw usageError(`${flag} takes the path of a module, and there is no such file.`);
    throw usageError(`${flag}: there is no file ${quote(path)}.`);
  }
  try {
    let exported = await import(pathToFileURL(path).href);
    if ("default" in exported) exported = exported.default;
    // CommonJS that was compiled from a module has its default export one level down.
    if (exported?.__esModule && "default" in exported) exported = exported.default;
    return await (typeof exported === "function" ? exported() : exported);
  } catch (error) {
    throw usageError(`${flag}: ${quote(path)} failed to load: ${messageOf(error)}`, error);
  }
}
