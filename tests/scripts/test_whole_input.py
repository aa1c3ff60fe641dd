"""A command that needs more than one line is refused where it would see only a part of them."""

import json
import random
from pathlib import Path

import pytest

from anybolt.connectors.script.whole_input.flow import beyond_the_line
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import anybolt, write_files

REFUSED = r"""
sort
sort -t , -k 2,2n
LC_ALL=C /usr/bin/sort -u -
grep x | sort | uniq -c
cut -d ' ' -f 1 | uniq
./mine --fast | sort
xargs -n1 dirname | sort -u
wc -l
head -n 5
head -5
tail -n +2
tail +2
env A=1 timeout 5 stdbuf -oL tac
nl -w 3
cat -n
cat -s
cat - notes.txt | shuf
sort < /dev/stdin
paste - -
paste -sd,
paste - other.txt
column -t -s ,
md5sum
join - other.txt
tr '\n' ,
tr -d '\r\n'
grep -c x
grep -vic x
grep x -n
grep -m 1 x
grep -A2 x
grep -e x -B 2
grep --context=1 x
grep -3 x
egrep --count 'a|b'
awk 'NR>1'
awk -F, 'NR > 1 { print $1 }'
awk -F , -v OFS=, '{ print FNR, $0 }'
awk 'NR==FNR { a[$1]; next } $1 in a'
awk 'NR==FNR { a[$1]; next } FNR > 1 && $1 in a' keys.txt -
gawk '{ s += $1 } END { print s }'
awk '!seen[$0]++'
awk '!($1 in seen) { seen[$1] = 1; print }'
awk '++count[$1] == 2'
awk 'BEGIN { print "a,b" } { print }'
awk '{ s += $1; print s }'
awk '{ s = s + $1; print s }'
awk '{ print ++n, $0 }'
awk '$1 != last { print } { last = $1 }'
awk '/start/,/end/'
awk '/x/ { getline; print }'
awk '/x/ { exit } 1'
awk -v RS= '{ print $1 }'
awk '{ print $1 / NR, $2 / 2 }'
sed 1d
sed -n '2,$p'
sed '$d'
sed -e s/a/b/ -e '0~2d'
sed 's/;/,/g; 1d'
sed '/x/ { 3d; }'
sed -n '/a/,/b/p'
sed '/end/q'
sed 'N; s/\n/ /'
sed =
sed -n 'x; p'
sed -z 's/\n/,/g'
jq -s add
jq -cs .
jq --arg a b --slurp length
jq -n '[inputs]'
jq -n 'reduce inputs as $x (0; . + $x)'
jq '{a: ., b: input}'
perl -ne 'print if $. > 1'
perl -lane '$s += $F[0]; END { print $s }'
perl -ne 'print unless $seen{$_}++'
perl -0777 -pe 's/\n/,/g'
perl -ne 'print if 2..5'
perl -e 'print sort <>'
ruby -ne 'puts $.'
python3 -c 'import sys; print(*sorted(sys.stdin))'
python3 -c 'import csv, sys; [print(r["a"]) for r in csv.DictReader(sys.stdin)]'
datamash -g 1 sum 2
mlr --icsv --ojson cat
mlr --jsonl sort -f a
csvcut -c name
csvjson --stream
xsv select name
qsv sort -n
sh -c 'sort | head'
bash -o pipefail -ec 'cut -f1 | wc -l'
set -e; cd data && sort
{ read -r header; cat; }
read header; while read -r line; do echo "$line"; done
while read -r a b; do echo "$a"; done | sort
i=0; while read -r line; do i=$((i + 1)); echo "$i $line"; done
(grep a || true) | wc -l
if true; then sort; fi
top() { sort | head; }; cut -f1 | top
echo "$(wc -l)"
./count.sh
bash count.sh
awk -f sum.awk
./sum.awk
sed -f skip.sed
jq -nf all.jq
awk '/start/ { on = 1 } on'
awk '/start/ { on = 1; next } /end/ { on = 0 } on'
awk '/^#/ { section = $2; next } { print section, $0 }'
awk '{ n++; print n }'
awk '/x/ { c = 3 } c && c--'
awk '{ print $1 | "sort -u" }'
awk '{ s = max(s, $1); print s }'
sed 's/[/]/x/; 1d'
sed '$s/a/b/'
cat "$@" | sort
sort -u "${1:--}"
uniq --skip-fields 1
time sort
sort 2>/dev/null
sort > sorted.txt
sort | tee sorted.txt > /dev/null
mapfile -t lines; echo "${#lines[@]}"
echo "lines: $(wc -l)"
echo `wc -l`
echo a,b; cut -d, -f1,2
while read x; do t=$((x + t)); done; echo $t
while read x; do let n++; echo $n; done
while read x; do ((++n)); echo $n; done
while read x; do n=`expr $n + 1`; echo $n; done
python3 -c 'import sys; print(sum(int(l) for l in sys.stdin))'
python3 -c 'import sys; print(max(map(int, sys.stdin)))'
python3 -c 'import sys; print(*sys.stdin.readlines()[1:])'
python3 -c 'import sys; sys.stdin.readline(); [print(l) for l in sys.stdin]'
"""

ALLOWED = r"""
cat
cat -A
grep sort
grep -e -n -e head
grep -v -- -c
grep -oE '[0-9]+' | cut -c 1-3
grep -F -f words.txt
grep -f "$(ls | head -1)"
sort words.txt | grep -Ff - lines.txt
head -n 1 header.txt >&2; cat
wc -l < words.txt >&2; cat
cat words.txt | sort > sorted.txt; grep -f sorted.txt
date | head -c 10 >&2; cat
version=$(git describe | head -1); sed "s/^/$version /"
git log | head -1 >&2; cat
xargs -n1 wc -c
xargs -I{} sh -c 'sort "$1" | head -1' sh {}
tr '\n' '\0' | xargs -0 -n1 basename
tr -cs A-Za-z '\n'
tr -s ' \n' '\n'
tr -d '\r'
paste -
sha256sum -c
while read -r line; do echo "$line" | wc -c; done
while IFS= read -r f; do head -n 1 "$f" | sort; done
while read -r l; do n=0; for w in $l; do n=$((n + 1)); done; echo $n; done
read -r line; echo "$line"
for n in 1 2; do seq $n | sort >&2; done; cat
unused() { sort; }; cat
echo 'sort | uniq' >&2; cat # sort
awk '{ print $NF, NF }'
awk '/NR/ { print "END", "NR" } # NR'
awk '$1 ~ /END|a,b/ && $2 == "{" { print }'
awk 'BEGIN { FS = OFS = "," } { $2 = toupper($2); print }'
awk 'BEGIN { print "starting" > "/dev/stderr" } 1'
awk 'NF < 2 { print "bad line " NR > "/dev/stderr"; next } 1'
awk 'NF < 2 { exit 1 } 1'
awk '{ print > $1 } END { fflush() }'
awk '{ s = 0; for (i = 1; i <= NF; i++) s += $i; print s }'
awk '{ for (i = 1; i <= NF; i++) s += $i; print s; s = 0 }'
awk '{ for (i = NF; i > 0; --i) $i++; print }'
awk '{ n = split($0, a, ","); a[1]++; print a[1], a[n] }'
awk '{ delete seen; for (i = 1; i <= NF; i++) if (!seen[$i]++) print $i }'
awk '{ split("", seen); for (i = 1; i <= NF; i++) if (!seen[$i]++) print $i }'
awk '{ if ($1 > 5) size = "big"; else size = "small"; print size }'
awk 'NR == FNR { name[$1] = $2; next } { print name[$1] }' names.txt -
awk 'BEGIN { while ((getline line < "keys") > 0) keys[line] = 1 } $1 in keys'
awk '{ cmd = "date -d " $1; cmd | getline day; close(cmd); print day }'
awk 'substr($0, 1, 2) == "ab"'
awk 'function twice(x) { x *= 2; return x } { print twice($1) }'
awk -v n=3 '$1 > n'
awk 'END { print NR }' other.txt >&2; cat
sed 's/1,2/$/2'
sed -E 's/([0-9]+)$/\1;1d/g; /^$/d'
sed -n '/[/]x$/p'
sed 's|/a|1|; y/nq/NQ/'
sed '\,^/usr,d'
sed '/x/a 1 new line'
sed '/x/!{s/a/b/;p;}'
sed ':a; s/  / /; ta'
sed 'h; s/a/b/; G'
sed G
jq -c 'select(.inputs > 1) | {input, inputs: .input}'
jq -r '"inputs"'
jq --arg s -s --arg input 1 '. + $input'
jq -nR 'inputs | split(",")'
perl -pe 's/$/./; s/\$\./x/'
perl -l0 -ne 'print'
perl -lane 'my %s; print grep { !$s{$_}++ } @F'
python3 -c 'import sys; [print(*sorted(l.split())) for l in sys.stdin]'
mlr --jsonl put '$b = $a'
csvcut -c 1,3
xsv select --no-headers 1
datamash reverse
./upper.sh
./missing.sh
./loop.sh
awk '{ if ((n = index($0, "=")) > 0) print substr($0, n) }'
awk 'NF != 3 { bad++; next } { print } END { print bad > "/dev/stderr" }'
awk '$1 > 5 { size = "big" } $1 <= 5 { size = "small" } { print size }'
awk '{ size = "small" } $1 > 5 { size = "big" } { print size }'
awk '/a/ { x = $1; print x } /b/ { x = $2; print x }'
awk '{ for (i = 1; i <= NF; i++) print $i | "sort"; close("sort") }'
sed 's/[^/]*/x/'
sed 's/[^/]*\///; s/n/q/'
sed 's/\[/(/; s/]/n/'
sed "$EXPRESSION"
sed -e "${EXPRESSION}"
fmt -1
fmt -s -w 40
command -v sort > /dev/null && cat
sort --version > version.txt; cat
./upload | tail -1 >&2
echo starting >&2; cat
echo starting >> log; cat
[ -f words ] || echo none; cat
{ echo 'begin;'; cat; echo 'commit;'; } | ./database
while read a b; do a=$((a + 1)); echo "$a"; done
python3 -c 'import sys; [print(sum(map(int, l.split()))) for l in sys.stdin]'
"""

FILES = {
    "count.sh": "#!/usr/bin/env bash\nset -euo pipefail\n# counts\ncut -f1 |\n  sort | uniq -c\n",
    "upper.sh": '#!/bin/bash\nwhile read -r l; do [[ $l ]] && wc -c <<<"$l"; done\n',
    "loop.sh": "#!/bin/sh\n./loop.sh\n",
    "sum.awk": "#!/usr/bin/awk -f\n{ s += $1 }\nEND {\n  print s\n}\n",
    "skip.sed": "# the header\n1d\n",
    "all.jq": "[inputs]\n",
}


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, FILES)
    return tmp_path


def test_commands_that_depend_on_other_lines_are_recognised(folder):
    assert [it for it in REFUSED.strip().split("\n") if not beyond_the_line(it, folder)] == []


def test_commands_that_only_look_like_them_pass(folder):
    verdicts = {it: beyond_the_line(it, folder) for it in ALLOWED.strip().split("\n")}
    assert {script: clause for script, clause in verdicts.items() if clause} == {}


def test_any_text_gets_a_verdict(folder):
    rng, scripts = random.Random(1), (REFUSED + ALLOWED).split("\n")
    for _ in range(3000):
        one, other = rng.sample(scripts, 2)
        text = one[: rng.randint(0, len(one))] + other[rng.randint(0, len(other)) :]
        for script in (text, text.split()):
            assert isinstance(beyond_the_line(script, folder), str | None)


def load(folder: Path, **bolt):
    topology = {
        "spouts": {"source": {"script": "true"}},
        "bolts": {"bolt": {"inputs": [{"from": "source"}], **bolt}},
    }
    (folder / "t.yaml").write_text(json.dumps(topology))
    return load_topology(folder / "t.yaml").components["bolt"]


@pytest.mark.parametrize("mode", ["batch", "filter"])
@pytest.mark.parametrize("script", ["cat | uniq", ["awk", "NR>1"], ["sh", "count.sh"]])
def test_the_refusal_names_two_ways_on_and_both_are_valid(folder, mode, script):
    with pytest.raises(TopologyError, match=r"`mode: stream`.*`per_batch: true`"):
        load(folder, script=script, mode=mode)
    assert load(folder, script=script, mode=mode, per_batch=True).stateless
    assert not load(folder, script=script, mode="stream").stateless


@pytest.mark.parametrize("mode", ["batch", "filter", "map"])
def test_a_script_that_reads_a_file_in_place_of_its_input_is_refused(folder, mode):
    for script in ("awk '$1 > 1' all.jq", "cat all.jq | cut -f1", ["grep", "x", "all.jq"]):
        with pytest.raises(TopologyError, match=r"reads all\.jq.*Leave out"):
            load(folder, script=script, mode=mode)
    for script in ("awk '$1 > 1'", "grep -f all.jq", "grep -q x all.jq && cat", "tee all.jq"):
        load(folder, script=script, mode=mode)
    load(folder, script=["grep", "{line}", "all.jq"], mode="each")


def test_per_batch_is_only_for_batches(folder):
    with pytest.raises(TopologyError, match="`per_batch` has no meaning in stream mode"):
        load(folder, script="sort", mode="stream", per_batch=True)


def test_wrap_refuses_too_and_names_its_own_flags():
    words = anybolt("wrap", "--mode=batch", "sort", status=2).stderr.replace("│", " ").split()
    assert "`--mode stream`" in " ".join(words) and "`--per-batch`" in words


def test_map_mode_sends_such_a_script_straight_to_stream_mode(run_scripts):
    skip = {"script": "awk 'NR>1'", "mode": "map", "timeout": 0.3}
    log = run_scripts("id\n1\n2\n", {"skip": skip}, status=1).stderr
    assert "Use `mode: stream`: `awk` uses the line number NR" in log
    result = run_scripts("id\n1\n2\n", {"skip": skip | {"mode": "stream", "timeout": 60}})
    assert result.lines["skip"] == ["1", "2"]


def test_map_mode_owns_up_when_line_numbers_start_again(run_scripts):
    script = """awk '/^200$/ && !system("mkdir once") { exit 1 } { print NR }'"""
    bolt = {"script": script, "mode": "map", "batch_size": 10}
    result = run_scripts("".join(f"{n}\n" for n in range(300)), {"numbers": bolt}, status=3)
    assert "bolt 'numbers' restarted" in result.stderr
