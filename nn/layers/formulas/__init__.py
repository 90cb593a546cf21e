"""What pictures write on the card of a layer that is made of several ops. No number comes from here."""
