#!/bin/sh
# Runs every interface of an installed oam: on the scripted model, and then on the real one.
# OAM names the command (else .venv's, else PATH's). OAM_SKIP_LIVE=1 skips the real model.
set -eu
own=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin/oam
[ -x "$own" ] || own=oam
oam=$(command -v "${OAM:-$own}") || { echo "oam is not installed: run scripts/setup" >&2; exit 1; }
case $oam in /*) ;; *) oam=$PWD/$oam ;; esac
apfel=$(dirname "$oam")/apfel
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"
export OAM_STATE_DIR="$work/state"
unset OAM_SCRIPT OAM_API_KEY APFEL_TOKEN

cat > tools.json <<'JSON'
[{"name": "get_fare", "description": "What a crossing costs.", "x-oam": {"command": "echo 3 coins"}}]
JSON
external='{"name": "get_fare", "description": "What a crossing costs."}'
echo '{"properties": {"is_wet": {"type": "boolean"}}, "required": ["is_wet"]}' > schema.json
call='{"toolCalls": [{"name": "get_fare"}]}'

# check LABEL STATUS PATTERN COMMAND...: it must exit with STATUS, and print a match of PATTERN.
check() {
    label=$1 wanted=$2 pattern=$3 status=0
    shift 3
    "$@" < input > output 2> errors || status=$?
    if [ "$status" = "$wanted" ] && grep -Eq "$pattern" output; then
        echo "ok    $label"
    else
        echo "FAIL  $label: exit $status" && cat output errors && exit 1
    fi
    : > input
}

# What the scripted model plays next. The real one ignores it.
play() { echo "{\"steps\": [$1], \"fallback\": ${2:-{\"text\": \"Aye.\"\}}}" > script.json; }
field() { sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p" output; }
rpc() { echo "{\"jsonrpc\":\"2.0\",\"id\":$1,\"method\":\"$2\",\"params\":$3}" >> input; }
fetch() { curl -sS --noproxy '*' -H 'Content-Type: application/json' "$@"; }

flows() {
    short='--max-tokens 40'
    play ''
    check 'respond' 0 '.' "$oam" respond $short 'Say hello.'
    check 'available' 0 '"available":true' "$oam" available --compact
    check 'apfel' 0 '"content":"' "$apfel" -o json $short 'Say hello.'
    printf 'Hello\n/usage\n' > input
    check 'chat' 0 '^Tokens: ' "$oam" chat $short
    rpc 1 session/create '{"options":{"maxResponseTokens":40}}'
    rpc 2 session/respond '{"session":"s1","prompt":"Say hello."}'
    check 'stdio' 0 '"id":2,"result"' "$oam" stdio
    play "$call"
    forced="$short --json --tool-choice required --max-tool-calls 1"
    check 'a command tool' 0 '"output":"3 coins"' "$oam" respond $forced --tools tools.json 'The fare?'
    check 'exit 10' 10 '"status":"tool_calls"' "$oam" respond $forced --tool-json "$external" 'The fare?'
    play ''
    check 'resume' 0 '"status":"completed"' \
        "$oam" respond --json --resume "$(field transcript)" --tool-output "$(field id)=3 coins"
    play '' '{"json": {"is_wet": true, "line": "Welcome.", "choice": "say_goodnight"}}'
    check 'a schema' 0 '"is_wet": (true|false)' "$oam" respond --schema schema.json 'Is water wet?'
    check 'the tavern' 0 'Mira decides' "$oam" demo tavern --line 'Good evening!'

    play "$call"
    : > address
    "$oam" serve --port 0 > address 2> server.log &
    server=$!
    until [ -s address ]; do kill -0 "$server" || { cat server.log; exit 1; }; sleep 1; done
    url=$(cat address)
    check 'serve' 0 '"finish_reason":"tool_calls"' fetch "$url/chat/completions" -d "{
        \"messages\": [{\"role\": \"user\", \"content\": \"The fare?\"}], \"tool_choice\": \"required\",
        \"tools\": [{\"type\": \"function\", \"function\": $external}]}"
    check 'the page' 0 'chat/completions' fetch "${url%v1}"
    kill "$server" && wait "$server"
    server=
}

: > input
check 'schema convert' 0 'x-order' "$oam" schema convert schema.json
check 'tools validate' 0 '1 valid tool' "$oam" tools validate tools.json
check 'agent-readme' 0 'Exit codes' "$oam" agent-readme
check 'completions' 0 'complete' "$oam" completions bash
check 'models' 0 '"models"' "$oam" models list --json
if command -v "${CC:-cc}" > /dev/null; then
    check 'build-library' 0 'libOpenAppleModelsFFI' "$oam" build-library lib
else
    echo 'skip  build-library: there is no C compiler'
fi

echo 'On the scripted model:'
export OAM_SCRIPT="$work/script.json"
flows
unset OAM_SCRIPT
if [ "${OAM_SKIP_LIVE:-}" != 1 ]; then
    echo 'On the real model:'
    flows
fi
