// Which addresses belong to the user's own machine or network.
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

/** Azure's and Oracle's metadata services sit outside the usual ranges, and the last is the old "reserved" block. */
const ALSO_PRIVATE = ["168.63.129.16/32", "192.0.0.0/24", "240.0.0.0/4"].map((range) => ipaddr.IPv4.parseCIDR(range));
/** The documentation and benchmarking ranges are "reserved", and VPNs hand them out as stand-ins for public hosts. */
const PUBLIC = ["unicast", "reserved", "benchmarking"];

/** `own`: this machine's addresses, which are private even where they are globally routed. */
export function isPrivate(address: string, own: string[] = []): boolean {
  if (!ipaddr.isValid(address)) return true;
  const ip = ipaddr.process(address);
  if (own.some((other) => ipaddr.process(other).toString() === ip.toString())) return true;
  if (ip instanceof ipaddr.IPv4) return !PUBLIC.includes(ip.range()) || ALSO_PRIVATE.some((range) => ip.match(range));
  // NAT64 carries an IPv4 address in its last four bytes.
  if (ip.match(ipaddr.IPv6.parseCIDR("64:ff9b::/96"))) return isPrivate(ip.toByteArray().slice(12).join("."), own);
  return ip.range() !== "unicast" || !ip.match(ipaddr.IPv6.parseCIDR("2000::/3"));
}

/** `range` is one address, or a range such as 10.0.0.0/8. Any other text holds no address. */
export function isInRange(address: string, range: string): boolean {
  if (!isIP(address)) return false;
  const cidr = isIP(range) ? `${range}/${isIP(range) === 4 ? 32 : 128}` : range;
  if (!ipaddr.isValidCIDR(cidr)) return false;
  const [ip, [first, bits]] = [ipaddr.parse(address), ipaddr.parseCIDR(cidr)];
  return ip.kind() === first.kind() && ip.match(first, bits);
}

/** Names that no public DNS serves, so they can only be in the user's own network. */
export const isPrivateName = (name: string): boolean =>
  !isIP(name) && /^[^.]+$|\.(localhost|localdomain|local|internal|intranet|lan|corp|home|home\.arpa)$/.test(name);
