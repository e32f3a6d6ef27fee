// The image's files that glovebox edits. They are no command's work, so the report and kept installs leave them out.
import { readFileSync, writeFileSync } from "node:fs";
import { nameOf, unlessAbsent } from "../../common/paths.ts";
import { OWN_FOLDER } from "./protocol.ts";
import { HOSTS, noteOwn } from "./system.ts";

const ACCOUNTS = "/etc/passwd";

export const read = (file: string): string | undefined => unlessAbsent(() => readFileSync(file, "utf8"));
export const hashOf = (text = ""): string => Bun.hash(text).toString(16);

/** By the hash in it, a later guest knows that no command has changed the file since. */
const recordOf = (file: string): string => `${OWN_FOLDER}/${nameOf(file)}.hash`;

/** Writes the `edited` text, if there is any. */
export function editAsOwn(file: string, edited: string | undefined): void {
  const record = recordOf(file);
  if (edited) {
    writeFileSync(file, edited);
    writeFileSync(record, hashOf(edited));
  }
  if (read(record) === hashOf(read(file))) noteOwn([file]);
}

/** Docker leaves this file empty in a container without a network. Another engine may fill it at each start. */
export function nameLoopback(): void {
  const loopback = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  editAsOwn(HOSTS, read(HOSTS) ? undefined : loopback);
  if (!read(recordOf(HOSTS))) noteOwn([HOSTS]);
}

/** ssh and Java take the home folder from root's account, and not from $HOME. */
export function setRootsHome(home: string): void {
  const accounts = read(ACCOUNTS);
  const edited = accounts?.replace(/(?<=^root:(?:[^:\n]*:){4})\/root(?=:)/m, () => home);
  const fitsInField = !/[:\n]/.test(home);
  editAsOwn(ACCOUNTS, fitsInField && edited !== accounts ? edited : undefined);
}
