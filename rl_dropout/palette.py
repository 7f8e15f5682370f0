"""Okabe and Ito's colours, which stay apart under colour blindness. Blue and green come first."""

COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
ITEM_COLOURS = {"red_eaten": "#e0362c", "yellow_eaten": "#f2c200"}  # Forage's, by counter.
