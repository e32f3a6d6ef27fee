# The sandbox. glovebox builds it on first use; --image and the packages setting fill in the arguments.
# Debian, with a Node.js that is still supported. Debian's own is older.
ARG BASE_IMAGE=node:24-trixie-slim
ARG BUN_IMAGE=oven/bun:1.5.0-slim
FROM ${BUN_IMAGE} AS bun

FROM ${BASE_IMAGE}
USER 0
RUN command -v bash >/dev/null || { echo "it has no bash"; exit 1; }

# Empty for a user's own image, which stays as it is but for the guest.
ARG TOOLS
RUN [ -z "$TOOLS" ] || { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      -o Dpkg::Options::=--force-unsafe-io $TOOLS $(command -v node >/dev/null || echo nodejs npm) && apt-get clean; }
ARG PACKAGES
RUN [ -z "$PACKAGES" ] || { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES && apt-get clean; }
# Debian's login shell sets PATH anew, so `bash -lc` would lack the user's toolchains and glovebox's commands.
RUN [ -z "$TOOLS" ] || sed -i '/^ *PATH=/s/PATH=.*/:/' /etc/profile

COPY --from=bun /usr/local/bin/bun /opt/glovebox/bin/bun
# Bun would keep what it compiles in the home folder, where it would look like the work of a command.
ENV BUN_RUNTIME_TRANSPILER_CACHE_PATH=/.glovebox/cache
COPY common /opt/glovebox/common
COPY sandbox/guest /opt/glovebox/sandbox/guest
RUN /opt/glovebox/bin/bun --version >/dev/null 2>&1 || { echo "Bun does not run in it: it needs glibc"; exit 1; }; \
    ln -s bin/bun /opt/glovebox/guest; \
    # A slim image lacks this folder, so an installer's cron job would fail instead of being reported.
    mkdir -p /etc/cron.d; \
    for tool in edit outline share show-image; do \
      printf '#!/bin/sh\nexec /opt/glovebox/bin/bun --no-env-file --config=/dev/null /opt/glovebox/sandbox/guest/%s.ts "$@"\n' $tool >/opt/glovebox/bin/$tool; \
      chmod +x /opt/glovebox/bin/$tool; \
    done; \
    # With no input the guest ends at once, and has filled that cache.
    for program in guest listing; do \
      /opt/glovebox/bin/bun --no-env-file --config=/dev/null /opt/glovebox/sandbox/guest/$program.ts </dev/null || exit; \
    done
