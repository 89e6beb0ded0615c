# Early stopping needs no entry here: it uses protocol.patience.
{}
