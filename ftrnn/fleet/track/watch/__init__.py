"""Watch systems for changes.

`residuals` runs one system through its new rows, and `blocks` sums them up; that stage needs no other system.
`siblings` then finds what the fleet shares, and `detector` looks for steps, which `changes` lists.
"""
