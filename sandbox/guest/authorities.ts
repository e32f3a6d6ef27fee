// Adds the user's certificate authorities to the ones that the image trusts.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { certificatesIn } from "../../common/certificates.ts";
import { unlessAbsent } from "../../common/paths.ts";
import { CA_BUNDLE, OWN_FOLDER } from "./protocol.ts";
import { noteOwn } from "./system.ts";

/** Where update-ca-certificates looks. It writes the bundle afresh whenever a package such as Java calls for that. */
const LOCAL = "/usr/local/share/ca-certificates/glovebox";
/** Where Red Hat's images keep their bundle. */
const OTHER_BUNDLE = "/etc/pki/tls/certs/ca-bundle.crt";
/** The hash of the bundle as glovebox wrote it, by which the guest of a later container knows it. */
const WRITTEN = `${OWN_FOLDER}/bundle-hash`;

const read = (file: string) => unlessAbsent(() => readFileSync(file, "utf8"));
const hashOf = (text = ""): string => Bun.hash(text).toString(16);
const fileFor = (certificate: string): string => `${LOCAL}/${hashOf(certificate)}.crt`;

export function trust(certificates: string[]): void {
  if (!certificates.length) return;
  const bundle = read(CA_BUNDLE) ?? read(OTHER_BUNDLE) ?? "";
  const missing = [...new Set(certificates).difference(new Set(certificatesIn(bundle)))];
  if (missing.length) {
    for (const folder of [LOCAL, dirname(CA_BUNDLE)]) mkdirSync(folder, { recursive: true });
    for (const certificate of missing) writeFileSync(fileFor(certificate), certificate);
    writeFileSync(CA_BUNDLE, `${bundle}\n${missing.join("")}`);
    writeFileSync(WRITTEN, hashOf(read(CA_BUNDLE)));
  }
  noteOwn(certificates.map(fileFor));
  if (read(WRITTEN) === hashOf(read(CA_BUNDLE))) noteOwn([CA_BUNDLE]);
}
