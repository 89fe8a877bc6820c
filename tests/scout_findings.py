"""What a scout might find, for tests whose tables are too small to show it anything."""

from plainnet.encoders.formulas import Formula

FINDINGS = {
    "formulas": (
        Formula("size", "/", "cost", 0.1),
        Formula("size", "×", "cost"),
        Formula("cost", "+", "size", -2.0),
    ),
    "combinations": (("shop", "item", "till"),),
}
