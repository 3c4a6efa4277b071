"""The analyses of Yu, Wang, Eeckhout and Xu, "QIG", IEEE TCAD 2018, as published."""
