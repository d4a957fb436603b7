# A cell is stored as text unless its column is named here. So the sku 007 keeps its zeros.
types: {price: number, active: bool}
