# A web server's access log becomes a report, with one-liners only.
name: access_log

spouts:
  log:
    use: read_file
    with: {path: "${ACCESS_LOG:-access.log}"}

bolts:
  visits:
    script: grep -v ' /healthz '
    mode: filter
    inputs: [{from: log}]

  requests:
    script: |
      awk -v OFS='\t' '{ sub(/\?.*/, "", $7); print $1, $7, $9, $10 }'
    mode: map
    fields: [client, path, status, bytes]
    inputs: [{from: visits}]

  # Each of these prints rows of the report: a heading, a number and a name.
  pages:
    script: |
      grep -v '^/static/' | sort | uniq -c | sort -rn | head -n 5 |
        awk -v OFS='\t' '{ print "Top pages", $1, $2 }'
    mode: stream
    send: [path]
    fields: [heading, number, name]
    inputs: [{from: requests}]

  traffic:
    script: |
      awk -v OFS='\t' '{ sum[$1] += $2 } END { for (c in sum) print "Bytes by client", sum[c], c }' |
        sort -t "$(printf '\t')" -k2,2rn | head -n 3
    mode: stream
    send: [client, bytes]
    fields: [heading, number, name]
    inputs: [{from: requests}]

  # Counts for one batch, which `report` adds up.
  errors:
    script: |
      grep '^[45]' | sort | uniq -c | awk -v OFS='\t' '{ print "Errors", $1, $2 " " $3 }'
    mode: batch
    per_batch: true
    send: [status, path]
    fields: [heading, number, name]
    inputs: [{from: requests}]

  report:
    script: |
      awk -F'\t' '{ sum[$1 FS $3] += $2 } END { for (row in sum) print row FS sum[row] }' |
        sort -t "$(printf '\t')" -k1,1 -k3,3rn |
        awk -F'\t' '$1 != heading { print heading = $1 } { printf "%10d  %s\n", $3, $2 }'
    mode: stream
    inputs: [{from: pages}, {from: traffic}, {from: errors}]

  print:
    use: write_file
    with: {path: "-", format: text}
    inputs: [{from: report}]
