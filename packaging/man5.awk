# Turns docs/configuration.md into the Markdown of penstock.toml(5). A table is too wide for a
# terminal, so each of its rows becomes a term and its definition.

NR == 1 {
    print "# NAME\n\npenstock.toml - the configuration of a penstock data plane\n\n# DESCRIPTION"
    next
}
/^```/ { in_code = !in_code }
in_code { print; next }
/^## / { print toupper(substr($0, 2)); next }
/^###/ { sub(/^#+/, "##") }
!/^\|/ { row = 0; print; next }

{
    gsub(/\\\|/, "\001")
    columns = split($0, cells, / *\| */) - 1
    if (++row == 1) for (i = 2; i <= columns; i++) headings[i] = cells[i]
    if (row <= 2) next
    text = cells[2] "\n: " cells[columns] "."
    for (i = 3; i < columns; i++) if (cells[i] != "") text = text " " headings[i] ": " cells[i] "."
    sub(/Default: Required/, "Required", text)
    gsub(/\001/, "|", text)
    print text "\n"
}

END { print "\n# SEE ALSO\n\n**penstock**(1), and the other pages that are named here, in /usr/share/doc/penstock/docs" }
