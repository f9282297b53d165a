"""The nonlinear fit: propose candidates, train them, select one."""
