"""What a page asks for beyond a plain list: rules, reasons and audiences."""
