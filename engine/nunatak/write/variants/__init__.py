"""Writing variants: shredding them, annotating them and recording their bounds."""
