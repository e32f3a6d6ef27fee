// What a file has besides its contents, mode and times: owner, group, ACL and extended attributes.
import { lchownSync, lstatSync, type Stats } from "node:fs";
import { errorCode, parentOf, raw, stat } from "../common/paths.ts";
import { cString, isLinux, linux, macOS } from "./libc.ts";

export const SETGID = 0o2000;

/** Linux keeps ACLs as extended attributes. See acl(5) and xattr(7). */
const ACL = { access: "system.posix_acl_access", default: "system.posix_acl_default" };
/** These vouch for the old contents, so a write drops or renews them. */
const OF_CONTENTS = /^security\.(capability|ima|evm)$/;
/** COPYFILE_ACL, COPYFILE_XATTR and COPYFILE_NOFOLLOW, of copyfile(3). */
const COPYFILE_METADATA = 1 | 4 | (3 << 18);

/** As large as Linux lets a list or a value be. */
const buffer = Buffer.allocUnsafe(2 ** 16);

/** An attribute that the user may not read has no value. */
type Attributes = Map<string, Buffer | undefined>;

function attributesOf(path: string): Attributes {
  const length = isLinux ? linux().llistxattr(cString(path), buffer, buffer.length) : 0;
  const names = buffer.toString("latin1", 0, Math.max(length, 0)).split("\0");
  const read = (name: string) => {
    const size = linux().lgetxattr(cString(path), cString(name), buffer, buffer.length);
    return size < 0 ? undefined : Buffer.from(buffer.subarray(0, size));
  };
  return new Map(names.filter((name) => name && !OF_CONTENTS.test(name)).map((name) => [name, read(name)]));
}

function setAttribute(path: string, name: string, value: Buffer | undefined): boolean {
  if (!value) return linux().lremovexattr(cString(path), cString(name)) === 0;
  value.copy(buffer);
  return linux().lsetxattr(cString(path), cString(name), buffer, value.length, 0) === 0;
}

function copyAttributes(from: string, to: string): boolean {
  if (!isLinux) return macOS().copyfile(cString(from), cString(to), null, COPYFILE_METADATA) === 0;
  const [wanted, present] = [attributesOf(from), attributesOf(to)];
  const copy = (name: string) => {
    const value = wanted.get(name);
    if (wanted.has(name) && !value) return false;
    return (value && present.get(name)?.equals(value)) || setAttribute(to, name, value);
  };
  // The ACL goes last, since it may take away the permission to set the others.
  const names = [...new Set([...wanted.keys(), ...present.keys()])];
  return names
    .sort((a, b) => Number(a === ACL.access) - Number(b === ACL.access))
    .map(copy)
    .every(Boolean);
}

/** Whether a file has anything that a new one beside it would lack. Only on Linux can that be ruled out. */
export function hasOwnMetadata(path: string): boolean {
  const [file, folder] = [stat(path), stat(`${parentOf(path)}/`)];
  if (!file?.isFile()) return false;
  if (!isLinux || file.uid !== folder?.uid || file.gid !== folder.gid) return true;
  return attributesOf(path)
    .keys()
    .some((name) => name !== "security.selinux");
}

export interface Owner {
  uid: number;
  gid: number;
}

/** Returns false if the user may not. The group is then still set, if that is allowed. */
export function setOwner(path: string, { uid, gid }: Owner): boolean {
  const now = lstatSync(raw(path));
  const change = (user: number, group: number) => {
    try {
      lchownSync(raw(path), user, group);
      return true;
    } catch (error) {
      if (!["EPERM", "EINVAL", "ENOTSUP", "EACCES"].includes(errorCode(error) ?? "")) throw error;
      return false;
    }
  };
  return [now.gid === gid || change(now.uid, gid), now.uid === uid || change(uid, -1)].every(Boolean);
}

/** Returns whether all of it could be copied. An ACL sets the mode as well, so set the mode afterwards. */
export function copyMetadata(from: string, to: string): boolean {
  return [copyAttributes(from, to), setOwner(to, lstatSync(raw(from)))].every(Boolean);
}

/** What a folder gives to the files that are made in it. */
export interface Defaults extends Owner {
  acl?: Buffer;
}

export function defaultsOf(folder: string, creator: Owner): Defaults {
  const stats: Stats = lstatSync(raw(`${folder}/`));
  const gid = stats.mode & SETGID || !isLinux ? stats.gid : creator.gid;
  return { uid: creator.uid, gid, acl: attributesOf(`${folder}/`).get(ACL.default) };
}

/** The permissions that a default ACL gives in place of the umask. Each entry is a tag, permissions and an id. */
export function modeFrom(acl: Buffer): number {
  const permissions = new Map<number, number>();
  for (let at = 4; at + 8 <= acl.length; at += 8) permissions.set(acl.readUInt16LE(at), acl.readUInt16LE(at + 2));
  const [owner = 0, group = 0, mask = group, others = 0] = [0x01, 0x04, 0x10, 0x20].map((tag) => permissions.get(tag));
  return (owner << 6) | (mask << 3) | others;
}

/** Makes a file that was made in one folder look as if it had been made in another. */
export function inherit(path: string, actual: Defaults, wanted: Defaults): void {
  if (actual.acl || wanted.acl) setAttribute(path, ACL.access, wanted.acl);
  if (actual.uid !== wanted.uid || actual.gid !== wanted.gid) setOwner(path, wanted);
}
