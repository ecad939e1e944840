"""Text that some reader would take for markup or for a command."""

HOSTILE = [
    "<script>window.pwned = 1</script>",
    "</script><img src=x onerror='window.pwned = 1'><!--",
    "[bold]loud[/] [/]",
    "\x1b[31mred\x1b[0m \x1b]0;title\x07",
    "nul\x00 bell\x07 back\x08 \x9b \ufffe \ud800 \u202eright to left",
    "a | b \\| c",
    "`one` ```three``` ~~gone~~ *em* __strong__",
    "::error::boom\n  ::warning file=a::again ##[error]old",
    "]]> &amp; &#0; {{ 7 * 7 }}",
    "[link](https://example.com) ![](x.png) www.example.com a@example.com",
    "@octocat #12 GH-3 :tada: $x$",
    "naïve 日本語 😀",
]
