"""Reading tables as people save them, and writing tables that spreadsheets cannot mistake for formulas."""
