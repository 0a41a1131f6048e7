"""Everyday names of household objects, shared by the household worlds."""

from groundplan.language.function_words import parse_list, parse_table
from groundplan.language.lexicon import Lexicon

_SYNONYMS = """
    bathroom, restroom, washroom
    dining room, dining area, dining
    home office, office, study, workroom
    living room, lounge, sitting room, family room, den, front room
    television, tv, telly, tv set, television set, tele
    remote control, remote, tv remote, clicker, remote controller
    tv stand, television stand, tv table, tv unit
    computer, pc, desktop, desktop computer
    laptop, laptop computer, notebook computer
    cpu screen, monitor, computer screen, computer monitor
    mouse, computer mouse
    keyboard, computer keyboard
    mouse pad, mouse mat
    phone, telephone, landline
    cell phone, mobile, mobile phone, smartphone
    headset, headphones, earphones
    stereo, hifi, sound system
    video game console, game console, console
    video game controller, controller, game controller, gamepad
    power socket, socket, outlet, electrical outlet, power outlet, wall socket
    light, light switch, lighting
    table lamp, desk lamp, bedside lamp, reading lamp, table light, bedside light, desk light
    floor lamp, standing lamp, standard lamp, floor light
    ceiling lamp, ceiling light, overhead light
    wall lamp, wall light, sconce
    fridge, refrigerator, icebox, mini fridge, electric refrigerator
    freezer, deep freeze
    coffe maker, coffee maker, coffee machine, espresso machine, coffee brewer
    microwave, microwave oven
    stove, cooker, hob, stovetop, cooktop
    stove fan, extractor fan, range hood
    dishwasher, dishwashing machine
    washing machine, washer, laundry machine, clothes washer
    vacuum cleaner, vacuum, hoover
    hair dryer, blow dryer
    kettle, tea kettle
    faucet, tap, water tap, spigot
    sink, basin, wash basin
    bathtub, bath, tub
    toilet, loo, lavatory, commode, wc
    couch, sofa, settee, love seat
    nightstand, bedside table, night table, bedside cabinet
    bookshelf, bookcase
    dresser, chest of drawers, bureau
    closet, wardrobe
    filing cabinet, file cabinet
    bathroom cabinet, medicine cabinet
    cupboard, kitchen cabinet
    kitchen counter, worktop, kitchen countertop
    trash can, garbage can, ashcan, bin, trash, garbage, trash|garbage|rubbish|waste bin, rubbish, dustbin
    trash can, garbage can, ashcan, waste basket, waste paper basket
    basket for clothes, laundry basket, clothes basket, hamper, laundry hamper, basket of clothes
    dish rack, drying rack
    curtain, drape
    mat, rug, carpet
    pillow, cushion
    blanket, comforter, duvet, quilt
    sheets, bed sheet, sheet
    drawing, painting, picture, artwork
    photo frame, picture frame, photo, photograph
    hanger, coat hanger, clothes hanger
    floor, ground
    novel, book, paperback
    note pad, notebook
    diary, journal
    spectacles, glasses, eyeglasses, specs, reading glasses
    keys, key, house keys, car keys
    purse, handbag
    band aids, band aid, bandage, plaster
    water glass, drinking glass, tumbler
    mug, coffee mug, coffee cup
    cup, teacup
    frying pan, skillet, frypan
    cooking pot, pot
    cutting board, chopping board
    napkin, cloth napkin, serviette
    rag, cloth, dishcloth, washcloth
    dish soap, washing up liquid, dishwashing liquid, dish detergent
    laundry detergent, detergent, washing powder, laundry soap
    soap, bar soap, soap bar, hand soap
    toilet paper, toilet roll, loo roll
    razor, shaver, electric shaver
    ground coffee, coffee grounds
    juice, orange|fruit juice
    bread, loaf, loaf of bread
    hamburger, burger
    donut, doughnut
    jam, jelly
    pasta, dry pasta, spaghetti
    vegetable, veggie
    pants, trousers, jeans, slacks
    shirt, t shirt, blouse
    jacket, coat
    hat, cap
    socks, sock
    gloves, glove
    shoes, shoe, sneakers
    underwear, underpants
    pajamas, pyjamas
    cat, kitty, kitten, feline, pussycat
    dog, puppy, doggy
    child, kid
    woman, lady
    man, gentleman, guy
    hands both, hands
    deck of cards, cards, playing cards
    kitchen table, dining table, dinner table, dining room table
    coffee table, cocktail table
    countertop, counter, worktop
    sponge, washing sponge, dish sponge
    slippers, house shoes
    painkillers, pills, medicine
    teddy bear, teddy, stuffed animal
    chips, crisps
    cookie, biscuit
    candy, sweet
    package, parcel
    gym shoe, sneaker, trainer
    pot plant, houseplant, potted plant
    pop, soda, soft drink
    facsimile, fax, fax machine
    caldron, cauldron
    plaything, toy
    cleansing agent, cleaner, cleanser
    backpack, rucksack
"""
_HYPERNYMS = """
    light: lamp, table lamp, floor lamp, ceiling lamp, wall lamp
    lamp: table lamp, floor lamp, ceiling lamp, wall lamp
    table: coffee table, kitchen table, dining table
    cabinet: cupboard, bathroom cabinet, filing cabinet
    shelf: bookshelf, wall shelf
    drawer: closet drawer, kitchen counter drawers
    clock: wall clock, alarm clock
    phone: cell phone
    screen: cpu screen, television
    cup: coffee cup
    glass: water glass, wine glass
    pan: frying pan, sauce pan
    spoon: wooden spoon
    pencil: mechanical pencil
    book: textbook, hardback, notebook
    basket: basket for clothes
    plant, flower, houseplant: orchid
    pet: cat, dog
    appliance: microwave, oven, stove, toaster, coffe maker, dishwasher, washing machine, blender, kettle
    counter, countertop: kitchen counter, bathroom counter
    knife: chef knife, cutlery knife, carving knife
    bowl: dish bowl
    picture: wall picture frame
    cake: pound cake
    dish: dish bowl
    dish, dishes, crockery, dishware, tableware: plate, bowl, dish bowl, cup, mug, saucer, water|wine glass
    cutlery, silverware, utensil, utensils, tableware: cutlery| fork|knife, spoon, tablespoon, teaspoon
    tableware: coffee pot, teapot
    cookware: frying| pan, pot, saucepan, kettle, casserole, wok
    fruit, food, groceries: apple, banana, bananas, kiwi, lemon, orange, peach, pear, plum, lime, melon
    fruit, food, groceries: strawberry, raspberry, blueberry, grape, date
    vegetable, food, groceries: carrot, onion, potato, broccoli, lettuce, tomato, radish, cucumber, celery
    vegetable, food, groceries: bell| pepper, mushroom
    meat, food, groceries: bacon, chicken, steak, turkey, beef, pork, ham, sausage, lamb, cutlets
    drink, beverage: water, juice, pop, milk, beer, wine, coffee, tea
    food, groceries: food, bread, flour, cheese, yogurt, soup, egg, fish, salmon, pasta, rice, cereal, oatmeal
    food, groceries: sugar, chip, chips, cookie, cracker, cake, cupcake, pancake, pudding, pie, candy, salad
    food, groceries: sandwich, hamburger, olive, oil, catsup, butter, meat, vegetable
    clothes, clothing, laundry, garment: clothes, apparel, shirt, sweater, sock, jean, dress, coat, underwear
    footwear: shoe, gym shoe, sandal, boot, slipper
    jewelry, jewellery: necklace, bracelet, ring, earring
    tool: hammer, saw, screwdriver, wrench, pliers, drill, scraper
    furniture: table, chair, sofa, bed, shelf, cabinet, desk
"""
_SUBSTITUTES = """
    kitchen: dining room
    dining room: kitchen
    living room: home office
    fridge: freezer
    freezer: fridge
    stove: oven
    lamp, ceiling lamp: light
    cup: mug
    mug: cup
    closet: dresser
    cupboard: cabinet
    armchair: chair
    blind, shade: curtain
    radio: stereo
    paper: newspaper
    coffee: ground coffee, coffee pot
    soap: dish soap, face soap
    detergent: dish soap
    filter: coffee filter
    brush: hairbrush, toothbrush
    box: carton
    can, soda|aluminum|tin can: pop
    bag: backpack, sack
    car: vehicle
    chair: seat
    drawer: cabinet
    present, gift: package
"""

HOUSEHOLD_LEXICON = Lexicon(
    synonyms=[parse_list(line) for line in _SYNONYMS.strip().splitlines()],
    hypernyms=parse_table(_HYPERNYMS),
    substitutes=parse_table(_SUBSTITUTES),
    distinct_names=parse_list(
        "bag|beer|bird|bottle|box|broom|butter|cake|candle|cereal|cheese|cream|door|dress|dryer|egg|fan|fish,"
        "garage|garden|guitar|hallway|heater|iron|magazine|mirror|mop|pad|pen|piano|pizza|printer|radio|rice,"
        "salt|sandwich|scarf|shampoo|shower|skirt|soup|speaker|sugar|tablet|tea|toast|toothpaste|towel|toy,"
        "water|window|wine|bed|desk|email|music|bedroom|kitchen|milk|paper|mat|dog|food|room|ring|stand"
    ),
    collectives=parse_list(
        "dishes|crockery|cutlery|silverware|utensils|groceries|clothes|clothing|laundry|dishware|tableware,"
        "cookware|footwear|jewelry|jewellery|furniture"
    ),
    portions=parse_list(
        "bottle|carton|can|jar|piece|bar|roll|box|bag|loaf|head|pack|packet|tube|pair|set|drink|container"
    ),
    parts=parse_list("door|lid"),
)
"""A world adds its type prefixes and attributes with `dataclasses.replace`."""
