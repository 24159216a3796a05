"""The fairsid command. Commands import their libraries late, so that help is instant."""
