"""The shop: products, their variants ("items"), a cart, orders and discount codes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from ...protocols.errors import ToolError
from ..app import event, read, write
from .base import GaiaApp, Id, MapOf, Number, PageRange, Stored, find, page_range


class Item(Stored):
    price: Number
    available: Annotated[bool, Field(default=True)]
    item_id: Id
    options: MapOf[Any]


class Product(Stored):
    name: str
    product_id: Id
    variants: Annotated[MapOf[Item], Field(description="by item_id")]


class CartItem(Item):
    quantity: int


class Order(Stored):
    order_status: str
    order_date: Annotated[str | Number, Field(description="ISO 8601 text or Unix seconds")]
    order_total: Number
    order_id: Id
    order_items: MapOf[CartItem]


class ProductPage(Stored):
    products: Annotated[dict[str, str], Field(description="product_id by name")]
    metadata: PageRange


class ShoppingState(Stored):
    products: MapOf[Product]
    cart: MapOf[CartItem]
    orders: MapOf[Order]
    discount_codes: MapOf[dict[str, Number]]


class Shopping(GaiaApp):
    """An online shop: products and their variants, the cart, orders and discount codes."""

    kind = "shopping"
    silent = "changes of price or stock; by default also new products, variants and discount codes"
    state_type = ShoppingState
    state: ShoppingState

    @classmethod
    def parse_state(cls, state: bytes) -> ShoppingState:
        shop: ShoppingState = super().parse_state(state)
        for key, product in shop["products"].items():
            product["product_id"] = product["product_id"] or key
        for key, order in shop["orders"].items():
            order["order_id"] = order["order_id"] or key
        variants = (product["variants"] for product in shop["products"].values())
        ordered = (order["order_items"] for order in shop["orders"].values())
        for items in (*variants, *ordered, shop["cart"]):
            for key, item in items.items():
                item["item_id"] = item["item_id"] or key
        return shop

    @staticmethod
    def fork_state(state: ShoppingState) -> ShoppingState:
        """Products are shared, so a change to one replaces it."""
        return ShoppingState(
            products=dict(state["products"]),
            cart={key: line.copy() for key, line in state["cart"].items()},
            orders={key: order.copy() for key, order in state["orders"].items()},
            discount_codes={key: dict(codes) for key, codes in state["discount_codes"].items()},
        )

    @read
    def list_all_products(self, offset: int = 0, limit: int = 10) -> ProductPage:
        """A page of product names with their product ids, by name. `limit` may be large."""
        page = sorted(self._ids_by_name().items())[offset : offset + limit]
        return {"products": dict(page), "metadata": page_range(offset, limit, len(self.state["products"]))}

    @read
    def search_product(self, product_name: str, offset: int = 0, limit: int = 10) -> list[Product]:
        """A page of the products whose name contains the exact text, with their variants. A full page may have more."""
        products, query, ids = self.state["products"], product_name.lower(), self._ids_by_name()
        names = [product["name"] for product in products.values() if query in product["name"].lower()]
        return [self.get_product_details(ids[name]) for name in names[offset : offset + limit]]

    @read
    def get_product_details(self, product_id: str) -> Product:
        """A product's variants, each with its item_id, price, options and availability."""
        return find(self.state["products"], product_id, "product", "Take product_id from search_product.")

    @read
    def list_cart(self) -> dict[str, CartItem]:
        """The cart, by item id."""
        return self.state["cart"]

    @read
    def list_orders(self) -> dict[str, Order]:
        """All orders, by id."""
        return self.state["orders"]

    @read
    def get_order_details(self, order_id: str) -> Order:
        """One order."""
        return find(self.state["orders"], order_id, "order", "Take order_id from list_orders.")

    @read
    def get_discount_code_info(self, discount_code: str = "") -> dict[str, float]:
        """The percentage that a code takes off, by item id."""
        by_item = self.state["discount_codes"]
        return {item_id: codes[discount_code] for item_id, codes in by_item.items() if discount_code in codes}

    @read
    def get_all_discount_codes(self) -> dict[str, list[str]]:
        """Every discount code, with the item ids that it covers."""
        covered: dict[str, list[str]] = {}
        for item_id, codes in self.state["discount_codes"].items():
            for code in codes:
                covered.setdefault(code, []).append(item_id)
        return covered

    @write
    def add_to_cart(self, item_id: str, quantity: int = 1) -> str:
        """Put a variant in the cart, by its item_id (not the product_id). Nothing is bought until checkout."""
        if quantity < 1:
            raise ToolError("'quantity' must be at least 1.", kind="invalid")
        item = self._item(item_id)
        if not item["available"]:
            raise ToolError(f"Item '{item_id}' is out of stock.")
        self.state["cart"].setdefault(item_id, CartItem(**item, quantity=0))["quantity"] += quantity
        return item_id

    @write
    def remove_from_cart(self, item_id: str, quantity: int = 1) -> str:
        """Take some of an item out of the cart."""
        line = find(self.state["cart"], item_id, "item in the cart", "See list_cart.")
        if not 0 <= quantity <= line["quantity"]:
            raise ToolError(f"Can't remove {quantity}: the cart holds {line['quantity']}.")
        line["quantity"] -= quantity
        if not line["quantity"]:
            del self.state["cart"][item_id]
        return item_id

    @write
    def checkout(self, discount_code: str | None = None) -> str:
        """Order everything in the cart and return the order id. A code must cover every item in it."""
        cart = self.state["cart"]
        if not cart:
            raise ToolError("The cart is empty. Use add_to_cart first.")
        percent = self.get_discount_code_info(discount_code) if discount_code else dict.fromkeys(cart, 0)
        if uncovered := [item_id for item_id in cart if item_id not in percent]:
            raise ToolError(f"The code '{discount_code}' does not cover these items: {', '.join(uncovered)}.")
        total = 0.0
        for item_id, line in cart.items():  # not sum(), whose rounding changed in Python 3.12
            total += line["price"] * line["quantity"] * (1 - percent[item_id] / 100)
        self.state["cart"] = {}
        return self._record(
            self.new_id(), "processed", datetime.fromtimestamp(self.now(), UTC).isoformat(), total, cart
        )

    @event(notify="medium", detail="order_id")
    @write
    def cancel_order(self, order_id: str) -> str:
        """Cancel an order that is processed or shipped."""
        order = self.get_order_details(order_id)
        if order["order_status"] not in ("processed", "shipped"):
            raise ToolError(f"This order is {order['order_status']}, so it can't be cancelled.")
        order["order_status"] = "cancelled"
        return order_id

    @event(notify="medium", detail="order_id")
    def update_order_status(
        self, order_id: str, status: Literal["processed", "shipped", "delivered", "cancelled"] = "shipped"
    ) -> None:
        """An order moves on."""
        self.get_order_details(order_id)["order_status"] = status

    @event(notify="high", detail="name")
    def add_product(self, name: str) -> str:
        """A product appears, with no variants yet. Returns its id."""
        product_id = self.new_id()
        self.state["products"][product_id] = Product(name=name, product_id=product_id, variants={})
        return product_id

    @event(notify="high", detail="product_id")
    def add_item_to_product(
        self, product_id: str, price: float, options: dict[str, Any] | None = None, available: bool = True
    ) -> str:
        """A variant appears. Returns its item id."""
        self.get_product_details(product_id)
        item_id = self.new_id()
        self._stock(product_id, item_id, Item(price=price, available=available, item_id=item_id, options=options or {}))
        return item_id

    @event
    def update_item(self, item_id: str, new_price: float | None = None, new_availability: bool | None = None) -> str:
        """A variant's price or stock changes."""
        if new_price is None and new_availability is None:
            raise ToolError("Give new_price, new_availability or both.", kind="invalid")
        item = self._item(item_id).copy()
        item["price"] = item["price"] if new_price is None else new_price
        item["available"] = item["available"] if new_availability is None else new_availability
        self._stock(self._product_of(item_id), item_id, item)
        return item_id

    @event(notify="high", detail="item_id")
    def add_discount_code(self, item_id: str, discount_code: dict[str, float]) -> str:
        """Codes for a variant appear, each with its percentage."""
        self._item(item_id)
        self.state["discount_codes"].setdefault(item_id, {}).update(discount_code)
        return f"Added the code for item {item_id}."

    @event
    def add_order(
        self, order_id: str, order_status: str, order_date: float, order_total: float, item_id: str, quantity: int
    ) -> str:
        """Put an order of one item in the history."""
        items = {item_id: CartItem(**self._item(item_id), quantity=quantity)}
        return self._record(order_id, order_status, order_date, order_total, items)

    def _record(self, order_id: str, status: str, date: str | float, total: float, items: dict[str, CartItem]) -> str:
        self.state["orders"][order_id] = Order(
            order_status=status, order_date=date, order_total=total, order_id=order_id, order_items=items
        )
        return order_id

    def _ids_by_name(self) -> dict[str, str]:
        """Of products that share a name, Gaia2 shows only the last, and its tasks were written against that."""
        return {product["name"]: product["product_id"] for product in self.state["products"].values()}

    def _stock(self, product_id: str, item_id: str, item: Item) -> None:
        product = self.state["products"][product_id] = self.state["products"][product_id].copy()
        product["variants"] = {**product["variants"], item_id: item}

    def _item(self, item_id: str) -> Item:
        return self.state["products"][self._product_of(item_id)]["variants"][item_id]

    def _product_of(self, item_id: str) -> str:
        for product_id, product in self.state["products"].items():
            if item_id in product["variants"]:
                return product_id
        hint = "That is a product id. " if item_id in self.state["products"] else ""
        raise ToolError(f"No item has the id '{item_id}'. {hint}Take item_id from a product's variants.")
